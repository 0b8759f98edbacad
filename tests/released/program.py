"""Usage: program.py MODEL SCRATCH. The model needs a tokenizer and a chat template."""

import json
import signal
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from urllib.request import Request, urlopen

from typer.testing import CliRunner

from kestrel import LLM, Parts, Piece, Result, SamplingParams, __version__
from kestrel.cache.eviction import LRU
from kestrel.cache.fingerprint import fingerprints
from kestrel.cache.store import DiskStore
from kestrel.cli import app
from kestrel.engine.pool import BlockPool
from kestrel.engine.runner import Runner
from kestrel.engine.sampler import sample
from kestrel.engine.scheduler import Scheduler
from kestrel.kernels.interface import Span
from kestrel.serve import Server

model, scratch = sys.argv[1], Path(sys.argv[2])
HELLO = [{"role": "user", "content": "Hello"}]
OPTIONS = {
    "model": model, "device": "cpu", "dtype": "float32", "block_size": 8, "num_blocks": 64,
    "max_num_seqs": 4, "max_num_batched_tokens": 16, "enable_prefix_caching": True,
    "eviction": "lru", "cache_dir": scratch / "kv", "cache_bytes": 1 << 24,
    "tensor_parallel_size": 1, "max_model_len": 256, "num_threads": 1, "kernels": "cpu",
}  # fmt: skip
FLAGS = ["--enable-prefix-caching"] + [
    f"--{name.replace('_', '-')}={value}" for name, value in OPTIONS.items() if value is not True
]
STATS = {
    "steps", "prompt_tokens", "cached_tokens", "computed_tokens", "generated_tokens",
    "preemptions", "evictions", "memory_hit_blocks", "disk_hit_blocks", "disk_saved_blocks",
    "disk_errors", "waiting", "running", "total_blocks", "free_blocks", "cached_blocks",
    "used_blocks",
}  # fmt: skip
params = SamplingParams(
    max_tokens=4, temperature=0.8, top_k=40, top_p=0.9, seed=1, stop=["\0"], ignore_eos=True,
    logprobs=True,
)  # fmt: skip


def library():
    parts = Parts(
        fingerprints=fingerprints, pool=BlockPool, scheduler=Scheduler, store=DiskStore,
        sampler=sample, runner=Runner,
    )  # fmt: skip
    with LLM(**OPTIONS | {"eviction": LRU()}, parts=parts) as llm:
        first = llm.chat(messages=HELLO, params=params, cache_salt="a")
        assert isinstance(first, Result) and asdict(first).keys() >= {
            "text", "token_ids", "finish_reason", "logprobs", "prompt_tokens", "cached_tokens",
            "first_token_seconds",
        }  # fmt: skip
        assert (first.finish_reason, first.prompt_tokens, first.cached_tokens) == ("length", 31, 0)
        ids = llm.tokenizer.encode_chat(HELLO)
        again, other = llm.generate(prompts=[ids, "Hi"], params=[params] * 2, cache_salt="a")
        assert (again.logprobs, again.cached_tokens, other.prompt_tokens) == (first.logprobs, 24, 1)
        pieces = list(llm.stream(prompt=HELLO, params=params, cache_salt="a"))
        assert all(isinstance(piece, Piece) for piece in pieces) and pieces[-1].result == again
        assert [piece.token_id for piece in pieces] == first.token_ids
        assert "".join(piece.text for piece in pieces) == first.text

        kept, dropped = (llm.engine.add_request(ids, params, cache_salt="a") for _ in range(2))
        assert llm.engine.step() == [kept, dropped]
        assert [llm.engine.scheduler.pool.ref_count[b] for b in kept.block_table] == [3, 3, 3, 1]
        llm.engine.abort(dropped)
        while llm.engine.has_unfinished_requests():
            llm.engine.step()
        assert (kept.result, dropped.result.finish_reason) == (again, "abort")
        llm.flush()
    assert llm.stats().keys() >= STATS and llm.stats()["disk_saved_blocks"] == 4
    assert llm.name == model and __version__
    assert Span(token_ids=[1], start=0, block_table=[5], wants_logits=True).start == 0

    llm = LLM(**OPTIONS)
    assert llm.chat(HELLO, params, cache_salt="a") == again
    assert llm.stats()["disk_hit_blocks"] == 3
    settings = {"max_queue": 8, "max_body_bytes": 9999, "grace_seconds": 1, "api_key": "key"}
    with Server(llm, host="127.0.0.1", port=0, served_model_name="m", **settings) as server:
        assert server.url == f"http://{server.host}:{server.port}"
        routes(server.url)
    llm.close()


def routes(url):
    def call(path, body=None):
        headers = {"Authorization": "Bearer key", "Content-Type": "application/json"}
        with urlopen(Request(url + path, body and json.dumps(body).encode(), headers)) as reply:
            return reply.read().decode()

    assert json.loads(call("/health")) == {"status": "ok"}
    assert json.loads(call("/v1/models"))["data"] == [json.loads(call("/v1/models/m"))]
    common = {
        "model": "m", "max_tokens": 3, "temperature": 0.8, "top_p": 0.9, "top_k": 40, "seed": 1,
        "n": 2, "stop": ["\0"], "ignore_eos": True, "cache_salt": "b", "user": "u",
    }  # fmt: skip
    chat = {"messages": HELLO, "logprobs": True, "max_completion_tokens": 3}
    text = {"prompt": "Hello", "logprobs": 0}
    for path, body in {"/v1/chat/completions": chat, "/v1/completions": text}.items():
        whole = json.loads(call(path, common | body))
        assert [choice["finish_reason"] for choice in whole["choices"]] == ["length"] * 2
        streaming = {"stream": True, "stream_options": {"include_usage": True}}
        *_, usage, done = call(path, common | body | streaming).strip().split("\n\n")
        assert done == "data: [DONE]"
        assert json.loads(usage.removeprefix("data: "))["usage"]["completion_tokens"] == 6
    assert 'kestrel_finished_total{reason="length"} 8.0' in call("/metrics")


def kestrel(*arguments, typed=None):
    result = CliRunner().invoke(app, list(map(str, arguments)), typed, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def commands():
    sampling = "--max-tokens=3", "--temperature=0.5", "--top-k=9", "--top-p=0.9", "--seed=1"
    said = kestrel("chat", *FLAGS, "--system=Be brief.", *sampling, typed="Hello\n")
    uncached = [flag for flag in FLAGS if "cach" not in flag] + ["--no-enable-prefix-caching"]
    assert said == kestrel("chat", *uncached, "--system=Be brief.", *sampling, typed="Hello\n")
    assert "WRONG" not in kestrel("doctor", "--device=cpu", "--dtype=float32")

    (trace := scratch / "trace.jsonl").write_text('{"hash_ids": [1, 2]}\n' * 2)
    flags = "--policy=lru", "--blocks=4", "--seed=0", "--json", f"--plot={scratch}/hits.svg"
    assert json.loads(kestrel("replay", trace, *flags))["hit_ratio"] == 0.5
    (log := scratch / "log.jsonl").write_text('{"prompt": "one two three four five"}\n' * 2)
    flags = f"--model={model}", "--block-size=2", "--top=1", "--json"
    assert len(json.loads(kestrel("prompts", log, *flags))["requests"]) == 2

    folder = f"--cache-dir={scratch}/kv"
    found = json.loads(kestrel("cache", "stats", folder, "--verify", "--json"))
    assert found["blocks"] > 4 and found["damaged"] == 0
    assert kestrel("cache", "clear", folder).startswith(f"Deleted {found['blocks']} files")
    (store := scratch / "store.py").write_text("from kestrel.cache.store import DiskStore")
    flags = "--kills=1", "--seed=0", folder, f"--store={store}:DiskStore", "--json"
    soaked = subprocess.check_output([sys.executable, "-m", "kestrel.cli", "cache", "soak", *flags])
    assert json.loads(soaked)["wrong_answers"] == 0

    (handed_in := scratch / "class").mkdir()
    source = ["today = begin(19)", 'kv_mebibytes = -1\ntoday.check("kv_mebibytes", kv_mebibytes)']
    cells = [{"cell_type": "code", "source": cell} for cell in source]
    (handed_in / "day19_kv_cache.ipynb").write_text(json.dumps({"cells": cells}))
    (checks := scratch / "checks.py").write_text("CHECKS = {}")
    flags = f"--out={scratch}/marks.csv", f"--checks={checks}", "--timeout=60", "--memory-gib=4"
    kestrel("grade", handed_in, *flags)
    assert "kv_mebibytes,0," in (scratch / "marks.csv").read_text()


def serve():
    flags = [
        "--host=127.0.0.1", "--port=0", "--api-key=key", "--served-model-name=m", "--max-queue=8",
        "--max-body-bytes=9999", "--grace-seconds=1",
    ]  # fmt: skip
    command = [sys.executable, "-m", "kestrel.cli", "serve", *FLAGS, *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = next(line for line in server.stderr if line.startswith("Serving m at "))
            routes(line.split()[-1].removesuffix("/v1"))
        finally:
            server.send_signal(signal.SIGTERM)
    assert server.returncode == 0


if __name__ == "__main__":
    library()
    commands()
    serve()
    print("All of it works.")
