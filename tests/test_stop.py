"""The Stop button, in a real kernel: the cell stops, and it works when it is run again."""

import hashlib
import json
import os
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest
from jupyter_client.manager import start_new_kernel
from support import assert_all_returned, bits, greedy, prompt

from kestrel import LLM, Parts
from kestrel.cache import tiered
from kestrel.cache.store import DiskStore
from kestrel.lessons.crashes.faults import forget

# Stop is pressed from inside, at a chosen moment, so that no test depends on the machine's speed.
SET_UP = """
import signal, sys
from kestrel.course import begin

def press(times=1):
    for _ in range(times):
        signal.raise_signal(signal.SIGINT)

class PressAtImport:
    def __init__(self, module, times=1):
        self.module, self.times = module, times
        sys.meta_path.insert(0, self)

    def find_spec(self, name, *_):
        if name == self.module:
            self.module = None
            press(self.times)
"""
COMMIT = "c0ffee" + "0" * 34


class Kernel:
    def __init__(self, folder, **settings):
        self.manager, self.client = start_new_kernel(cwd=folder, env=os.environ | settings)
        assert self.run(SET_UP) == "ok"

    def run(self, code):
        """Return "ok", or the error. What the cell printed is left in `printed`."""
        outputs = []
        reply = self.client.execute_interactive(
            code, timeout=120, stop_on_error=False, output_hook=outputs.append
        )["content"]
        self.printed = "".join(each["content"].get("text", "") for each in outputs)
        return "ok" if reply["status"] == "ok" else f"{reply['ename']}: {reply['evalue']}"

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)


@pytest.fixture
def kernel(tmp_path):
    with Kernel(tmp_path) as kernel:
        yield kernel


def stops_and_carries_on(kernel, cell, work):
    assert kernel.run(f"{cell}\nprint('ran on')") == "KeyboardInterrupt: "
    assert kernel.printed == f"Stopping as soon as this {work} ends.\n"
    assert kernel.run(f"{cell}\nassert sys.gettrace() is None") == "ok"


def test_stop_while_the_first_model_cell_imports_the_engine(kernel, tiny):
    kernel.run("PressAtImport('tokenizers.models')")
    stops_and_carries_on(kernel, "from kestrel import LLM", "import")
    use = f"LLM({str(tiny)!r}, device='cpu', num_blocks=8).generate([[1, 2]], one)[0].token_ids"
    kernel.run("from kestrel import SamplingParams\none = SamplingParams(max_tokens=1)")
    assert (kernel.run(f"print(len({use}))"), kernel.printed) == ("ok", "1\n")


def test_stop_while_a_cell_imports_a_library_itself(kernel):
    for cell, midway in [
        ("import numba", "numba.core.typing"),
        ("import matplotlib.figure", "matplotlib.axes"),
        *([("import triton", "triton.language")] if sys.platform == "linux" else []),
        ("import torch", "torch.autograd"),
        ("from transformers import LlamaConfig", "transformers.configuration_utils"),
    ]:
        assert kernel.run(f"assert {midway!r} not in sys.modules") == "ok"
        kernel.run(f"PressAtImport({midway!r})")
        stops_and_carries_on(kernel, cell, "import")


def test_stop_inside_a_callback_from_llvm_is_not_lost(kernel):
    kernel.run("""
import numba
from llvmlite import binding
find, presses = binding.ExecutionEngine._find_module_ptr, [1]
def pressing(*arguments):
    press(presses.pop() if presses else 0)
    return find(*arguments)
binding.ExecutionEngine._find_module_ptr = pressing
double = numba.njit(lambda x: 2 * x)
""")
    stops_and_carries_on(kernel, "assert double(21) == 42", "compile")


def test_stop_anywhere_else_is_at_once(kernel):
    assert kernel.run("press()\nprint('ran on')") == "KeyboardInterrupt: "
    assert kernel.printed == ""


def test_a_second_stop_goes_through_and_names_the_cure(kernel):
    kernel.run("PressAtImport('torch.nn.functional', times=2)")
    kernel.run("from kestrel.base._lazy import export")
    lazily = "export('kestrel.kernels', {'ReferenceKernels': 'reference'}, 'ReferenceKernels')"
    assert "restart the kernel" in kernel.run(lazily)
    assert "restart the kernel" in kernel.run(lazily)
    assert kernel.run("assert sys.gettrace() is None") == "ok"


class Hub(BaseHTTPRequestHandler):
    """One model. The first download of `server.stalls_at` hangs half way.

    It serves `server.allowance` more bytes of weights, and from then on drops the connection.
    """

    def do_HEAD(self):
        name = self.path.partition("?")[0].rpartition("/")[2]
        files = self.server.files
        if self.path.startswith("/api/"):
            tree = [{"type": "file", "path": x, "size": len(files[x]), "oid": x} for x in files]
            info = {"id": "a/b", "sha": COMMIT, "siblings": [{"rfilename": x} for x in files]}
            body = json.dumps(tree if "/tree/" in self.path else info).encode()
        else:
            body = files.get(name, b"")
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        self.send_response(206 if start else 200 if body else 404)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        body = body[start:]
        self.send_header("Content-Length", len(body))
        self.end_headers()
        return name, body

    def do_GET(self):
        name, body = self.do_HEAD()
        if name == self.server.stalls_at:
            self.server.stalls_at = None
            self.wfile.write(body[: len(body) // 2])
            self.server.on_stall()
            self.server.closing.wait()
        elif name.endswith(".safetensors"):
            self.wfile.write(body := body[: self.server.allowance])
            self.server.allowance -= len(body)
        else:
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        server.closing, server.stalls_at, server.allowance = threading.Event(), None, 10**9
        address = f"http://127.0.0.1:{server.server_port}"
        settings = {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
        with Kernel(tmp_path, **settings, HF_HUB_DOWNLOAD_TIMEOUT="600") as server.kernel:
            server.on_stall = server.kernel.manager.interrupt_kernel
            server.kernel.run("from kestrel.model.hub import locate")
            yield server
        server.closing.set()
        server.shutdown()


@pytest.mark.parametrize("names", [["model"], ["model-1", "model-2"]], ids=["whole", "shards"])
def test_stop_ends_a_download_that_hangs_and_the_next_one_is_whole(hub, names):
    weights = {f"{name}.safetensors": name.encode() * 1000 for name in names}
    hub.files, hub.stalls_at = {"config.json": b"{}", **weights}, max(weights)
    if len(names) > 1:
        index = {"weight_map": dict(zip("ab", weights, strict=True))}
        hub.files["model.safetensors.index.json"] = json.dumps(index).encode()
    assert hub.kernel.run("locate('a/b')") == "KeyboardInterrupt: "
    read = "{path.name: path.read_bytes() for path in locate('a/b').iterdir()}"
    assert hub.kernel.run(f"assert {read} == {hub.files}") == "ok"


def test_a_download_that_keeps_dropping_is_one_line_and_the_next_try_resumes(hub):
    hub.files = {"config.json": b"{}", "model.safetensors": bytes(range(250)) * 100_000}
    hub.allowance = 22_000_000
    hub.kernel.run("import time; time.sleep = lambda seconds: None")  # between the hub's retries
    said = hub.kernel.run("locate('a/b')")
    assert said.startswith("ValueError: The download of 'a/b' stopped.") and "\n" not in said
    hub.allowance = 5_000_000  # the hub's client writes whole pieces of 10 MiB
    read = "(locate('a/b') / 'model.safetensors').read_bytes()"
    assert hub.kernel.run(f"assert {read} == bytes(range(250)) * 100_000") == "ok"


def test_a_model_with_no_weights_is_told_so(hub):
    hub.files = {"config.json": b"{}"}
    assert hub.kernel.run("locate('a/b', weights=False)") == "ok"
    assert hub.kernel.run("locate('a/b')").startswith("ValueError: Cannot get the weights of")


def moments_of(action, llm):
    """Press Ctrl-C at each moment of `action` in turn, but for those at which the engine holds it.

    `llm()` gives an engine for each try. It is yielded once the action has been stopped.
    """
    for moment in count():
        left, engine = moment, llm()

        def press(frame, event, _):
            nonlocal left
            is_ours = frame.f_globals.get("__name__", "").startswith("kestrel")
            is_open = signal.getsignal(signal.SIGINT) is signal.default_int_handler
            if event in ("call", "c_return") and is_ours and is_open and (left := left - 1) == -1:
                signal.raise_signal(signal.SIGINT)

        try:
            sys.setprofile(press)
            action(engine)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.setprofile(None)
        yield engine
    assert moment > 3


@pytest.mark.parametrize(
    "action",
    [
        lambda llm: llm.generate([prompt(40), prompt(20)], greedy(2)),
        forget,
        lambda llm: llm.reset_prefix_cache(),
    ],
    ids=["generate", "forget", "reset"],
)
def test_ctrl_c_at_any_moment_loses_no_block(make, alone, tmp_path, action):
    def warm():
        assert bits(llm.generate([prompt(40)], greedy(2))[0]) == alone(prompt(40), greedy(2))
        return llm

    with make(cache_dir=tmp_path) as llm:
        for stopped in moments_of(action, warm):
            assert_all_returned(stopped)


@pytest.mark.parametrize("action", [LLM.flush, LLM.close], ids=["flush", "close"])
def test_what_ctrl_c_kept_from_the_disk_is_saved_by_the_next_try(
    make, tmp_path_factory, monkeypatch, action
):
    monkeypatch.setattr(tiered, "IN_FLIGHT_BYTES", 0)  # so that only two blocks are copied at once
    go = threading.Event()

    class Slow(DiskStore):
        def tidy(self):
            go.wait()

    def behind():
        go.clear()
        llm = make(cache_dir=tmp_path_factory.mktemp("blocks"), parts=Parts(store=Slow))
        llm.generate([prompt(65)], greedy(1))
        go.set()
        return llm

    for llm in moments_of(action, behind):
        llm.close()
        assert llm.stats()["disk_saved_blocks"] == 4
