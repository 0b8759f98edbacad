"""The commands as people use them: from a wheel, outside the checkout, in a real terminal."""

import json
import os
import re
import shutil
import site
import socket
import subprocess
import sys
from pathlib import Path
from urllib.request import Request, urlopen

import pexpect
import pytest
from serving import JSON, TEXT, until
from support import prompt

import kestrel
from kestrel.course.labs.replicas import free_port, started
from kestrel.course.manifest import CHAPTERS, DAYS

ROOT = Path(__file__).parents[1]
UP, LEFT, CTRL_C, CTRL_D = "\x1b[A", "\x1b[D", "\x03", "\x04"


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    """A new environment that has the wheel, and sees this one's other packages."""
    home = tmp_path_factory.mktemp("installed")
    shutil.copytree(ROOT / "kestrel", home / "src/kestrel", ignore=lambda *_: ["__pycache__"])
    shutil.copytree(ROOT / "notebooks", home / "src/notebooks")
    (home / "src/notebooks/my own.ipynb").touch()
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, home / "src")
    pip = sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"
    subprocess.check_call([*pip, "wheel", "--no-deps", "-w", home, home / "src"])
    subprocess.check_call([sys.executable, "-m", "venv", "--without-pip", home / "env"])
    python, [wheel] = home / "env/bin/python", home.glob("*.whl")
    subprocess.check_call(
        [*pip, "--python", python, "install", "-I", "--no-deps", "--no-compile", wheel]
    )
    [packages] = home.glob("env/lib/*/site-packages")
    (packages / "others.pth").write_text(site.getsitepackages()[0])
    return home / "env/bin/kestrel"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture(scope="module")
def engine(talker):
    """Kernels that need no compiling, since a new installation has compiled none."""
    return "--model", str(talker), "--device", "cpu", "--kernels", "reference", "--num-threads", "1"


def run(*words, typed=b""):
    return subprocess.run(list(map(str, words)), input=typed, capture_output=True, timeout=300)


def test_it_is_the_wheel_that_runs(command):
    python, version = command.with_name("python"), f"kestrel {kestrel.__version__}\n".encode()
    assert (
        run(command, "--version").stdout
        == run(python, "-m", "kestrel", "--version").stdout
        == version
    )
    where = run(python, "-c", "import kestrel; print(kestrel.__file__)").stdout.decode()
    assert where.startswith(str(command.parents[1]))


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_lab_copies_the_wheels_chapters_and_serves_them(command, tmp_path, monkeypatch):
    for name in ("HOME", "JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    flags = "--no-browser", "--port", (port := free_port()), "--ip=127.0.0.1", "--allow-root"
    with started([command, "lab", *flags, "--IdentityProvider.token=t"]):
        until(lambda: is_listening(port), seconds=180)
        with urlopen(f"http://127.0.0.1:{port}/api/contents?token=t") as response:
            listed = sorted(each["name"] for each in json.load(response)["content"])
    assert listed == [day.notebook for day in DAYS.values()]
    for name in listed:
        assert Path("kestrel-chapters", name).read_bytes() == (CHAPTERS / name).read_bytes()
    assert len(list(command.parents[1].rglob("*.ipynb"))) == len(DAYS)


def test_the_wheel_has_the_chinese_edition(command, tmp_path):
    subprocess.check_call([command, "lab", tmp_path / "zh", "--language", "zh", "--copy-only"])
    assert "第 8 天：循环分块" in (tmp_path / "zh" / DAYS[8].notebook).read_text("utf-8")


class Terminal:
    def __init__(self, *words):
        env = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
        program, *rest = map(str, words)
        self.child = pexpect.spawn(
            program, rest, 120, env=env, encoding="utf-8", dimensions=(50, 200)
        )
        self.child.delaybeforesend = None
        self.type("")

    def type(self, keys):
        """Return what is shown until the next prompt, which switches on the marking of pastes."""
        self.child.send(keys)
        self.child.expect_exact("\x1b[?2004h")
        return re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", self.child.before)

    def leave(self, keys):
        self.child.send(keys)
        self.child.expect(pexpect.EOF)
        self.child.close()
        return self.child.exitstatus


def asked(path):
    return [each["content"] for each in json.loads(Path(path).read_text())["messages"][::2]]


def test_a_chat_in_a_terminal_and_after_a_restart(command, engine):
    flags = command, "chat", *engine, "--cache-dir", "kv", "--max-tokens", 4, "--max-model-len", 200
    chat = Terminal(*flags)
    assert "/save" in (shown := chat.type("/help\r")) and "tokens reused" not in shown
    assert "no command /sav" in chat.type("/sav\r")
    assert chat.type("\x1b[200~one\r\n/clear\r\nthree\x1b[201~\r").count("tokens reused") == 1
    assert "tokens reused" not in chat.type(f"half a li{CTRL_C}")
    chat.type(f"ac{LEFT}b\r")
    chat.type(f"{UP}d\r")
    assert "Saved in" in chat.type("/save my chat.json\r")
    assert asked("my chat.json") == ["one\n/clear\nthree", "abc", "abcd"]
    Path("notes").write_text("mine")
    assert "is not a saved chat" in chat.type("/save notes\r")
    assert "not a chat that /save wrote" in chat.type("/load notes\r")
    assert chat.leave(CTRL_D) == 0 and Path("notes").read_text() == "mine"

    chat = Terminal(*flags, "--system", "Be brief.")
    assert "up to turn 3" in chat.type("/load 'my chat.json'\r")
    chat.type("And then?\r")
    assert int(re.search(r"from memory: 0; disk: (\d+)", chat.type("/why\r"))[1]) >= 64
    turns = [chat.type(f"Turn {n}\r") for n in range(12)]
    dropped = [n for n, shown in enumerate(turns) if "no longer sees turns 1 to" in shown]
    assert all("tokens reused" in shown for shown in turns) and 1 <= len(dropped) <= 3
    reused, sent = map(int, re.search(r"\[(\d+) of (\d+)", turns[dropped[0] + 1]).groups())
    assert reused > sent / 2
    chat.type("/save my chat.json\r")
    assert len(asked("my chat.json")) == 3 + 1 + 12
    chat.type("/clear\r"), chat.type("/save new.json\r")
    assert asked("new.json") == ["Be brief."]
    assert "again" in chat.type(CTRL_C)
    assert chat.leave(CTRL_C) == 0


def test_a_piped_file_is_one_turn_and_a_failure_is_not_a_success(command, engine):
    flags = command, "chat", "Summarise", *engine, "--max-tokens", 4, "--max-model-len", 64
    done = run(*flags, typed=b"one\ntwo\n/exit\n")
    assert (done.returncode, done.stderr.count(b"tokens reused")) == (0, 1) and done.stdout.strip()
    failed = run(*flags, typed=b"word " * 99)
    assert (failed.returncode, failed.stdout) == (1, b"") and b"context length" in failed.stderr


def test_a_batch_that_is_killed_loses_no_row_and_doubles_none(command, engine):
    bodies = [{"prompt": prompt(20, n), "max_tokens": 4 * (n % 9 != 0) - 1} for n in range(150)]
    rows = [{"custom_id": f"row-{n}", "url": TEXT, "body": body} for n, body in enumerate(bodies)]
    Path("in").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    (out := Path("out").absolute()).touch()
    words = command, "batch", Path("in").absolute(), out, *engine, "--max-num-seqs", 2
    for least in (10, 40):
        with started(words):
            until(lambda least=least: out.read_text().count("\n") >= least, seconds=120)
        assert out.read_text().count("\n") < 150
    before = out.read_text().rpartition("\n")[0]
    assert run(*words).returncode == 1 and out.read_text().startswith(before)
    results = list(map(json.loads, out.read_text().splitlines()))
    assert sorted(r["custom_id"] for r in results) == sorted(row["custom_id"] for row in rows)
    assert sum(r["response"]["status_code"] == 400 for r in results) == 17


def test_clearing_under_a_live_server(command, engine, tmp_path):
    serve = command, "serve", *engine, "--port", 0, "--cache-dir", tmp_path, "--cache-bytes", "1GB"
    with started([*serve, "--api-key", "swordfish"]) as (_, log):
        until(lambda: "Server: " in log.read_text(), seconds=120)
        url = re.search(r"(http://\S+)/v1", log.read_text())[1]

        def post(path, **body):
            headers = JSON | {"Authorization": "Bearer swordfish"}
            with urlopen(Request(url + path, json.dumps(body).encode(), headers)) as response:
                return json.load(response)

        def cached(salt, files):
            reply = post(TEXT, prompt=prompt(321), max_tokens=1, cache_salt=salt)
            until(lambda: len(list(tmp_path.rglob("*.safetensors"))) == files)
            until(lambda: reply["id"] in log.read_text())
            return reply["usage"]["prompt_tokens_details"]["cached_tokens"]

        assert [cached("a", 20), cached("b", 40)] == [0, 0]
        clear = command, "cache", "clear", "--cache-dir", tmp_path
        assert b"give --api-key too" in run(*clear, "--cache-salt", "a").stdout
        one = run(*clear, "--api-key", "swordfish", "--cache-salt", "a")
        assert one.stdout.startswith(b"Deleted 20 files")
        assert [cached("b", 20), cached("a", 40)] == [320, 0]
        assert run(*clear).stdout.startswith(b"Deleted 40 files")
        assert cached("b", 20) == 0
        post("/reset_prefix_cache")
        assert not list(tmp_path.rglob("*.safetensors")) and cached("b", 20) == 0
        said = log.read_text()
    assert "cache_bytes=1000000000" in said and "api_key=***" in said and "swordfish" not in said
