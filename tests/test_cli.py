import re
import subprocess
import sys
import time
import tomllib

import numba
import pytest
from serving import HELLO
from support import with_generation
from test_layers import imports, sources
from typer.testing import CliRunner

from kestrel import LLM, SamplingParams
from kestrel.cli import app
from kestrel.cli.shell import printable
from kestrel.course.manifest import PACKAGE
from kestrel.kernels.cpu.warming import COMPILING, call_all
from kestrel.model.checkpoint import Checkpoint
from kestrel.model.hub import DEFAULT_MODEL


def chat(model, typed, *flags):
    arguments = ["chat", "--model", str(model), "--device", "cpu", "--max-tokens", "4", *flags]
    result = CliRunner().invoke(app, arguments, input=typed, catch_exceptions=False)
    turns = re.findall(r"\[(\d+) of (\d+) prompt tokens reused, first token after", result.stderr)
    return result, [(int(reused), int(total)) for reused, total in turns]


def test_each_turn_reports_what_it_reused(talker):
    _, [first, second, cleared] = chat(talker, "Hello\nAgain\n/clear\nHello\n/exit\nUnread\n")
    assert (first, cleared) == ((0, 31), (16, 31))
    assert second[0] in (16, 32) and second[1] > 40


def test_the_cache_folder_outlives_the_command(talker, tmp_path):
    flags = "--cache-dir", str(tmp_path), "--block-size", "8"
    (cold, before), (warm, after) = (chat(talker, "Hello\n", *flags) for _ in range(2))
    assert (before, after) == ([(0, 31)], [(24, 31)])
    assert cold.stdout == warm.stdout != "\n"


def test_a_chat_uses_the_models_own_defaults_and_says_when_it_was_cut(talker, tmp_path, make):
    def said(model, *flags):
        words = ["chat", "Hello", "--model", str(model), "--device", "cpu", "--seed", "1", *flags]
        return CliRunner().invoke(app, words, catch_exceptions=False)

    def expected(**how):
        text = make(talker).chat(HELLO, SamplingParams(seed=1, **how)).text
        return printable(text) + "\n"

    own = with_generation(talker, tmp_path, temperature=0.7, top_k=9, max_new_tokens=5)
    assert (cut := said(own)).stdout == expected(temperature=0.7, top_k=9, max_tokens=5)
    assert "cut off" in cut.stderr and "raise --max-tokens" in cut.stderr
    assert said(own, "--temperature=0").stdout == expected(temperature=0, max_tokens=5)
    long = said(talker, "--max-model-len=331")  # a model that states nothing
    assert long.stdout == expected(temperature=0, max_tokens=300)
    assert "The context is full" in long.stderr
    (own / "generation_config.json").write_text('{"top_p": 7}')
    with pytest.raises(ValueError, match=r"generation_config.json: top_p"):
        said(own)


def test_input_saved_on_windows(talker):
    assert chat(talker, "\ufeffHello\r\n\r\n")[0].stdout == chat(talker, "Hello\n")[0].stdout


def test_a_turn_that_is_too_long_is_dropped_and_the_chat_goes_on(talker):
    result, turns = chat(talker, "word " * 99 + "\nHello\n", "--max-model-len", "64")
    assert "context length" in result.stderr and turns == [(0, 31)]
    assert result.exit_code == 1


def test_a_prompt_and_a_piped_file_are_one_turn(talker):
    (clean, turns), (windows, _) = (
        chat(talker, x, "Sum up") for x in ("a\nb\n", "\ufeffa\r\nb\r\n")
    )
    assert (len(turns), clean.stdout) == (1, windows.stdout)
    with pytest.raises(ValueError, match="not UTF-8"):
        chat(talker, "é".encode("utf-16"), "Sum up")


def test_a_piped_line_that_is_not_text_fails_alone(talker):
    result, turns = chat(talker, b"caf\xe9\nHello\n")
    assert ("not UTF-8" in result.stderr, turns, result.exit_code) == (True, [(0, 31)], 1)


def test_piped_lines_have_only_the_two_released_commands(talker):
    assert len(chat(talker, "/help\n/clear\n/save a\n/exit\nUnread\n")[1]) == 2


def test_a_plot_without_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setattr("kestrel.cli.replay.find_spec", lambda name: None)
    with pytest.raises(ValueError, match=r"kestrel-course\[course\]"):
        CliRunner().invoke(app, ["replay", "chat", "--plot", "a.png"], catch_exceptions=False)


def test_compiling_is_announced_only_when_it_happens_and_never_as_a_bar_in_a_log(capsys):
    kernel = numba.njit(lambda: 1)
    for said in (f"{COMPILING}...\n", ""):
        call_all([kernel, lambda: time.sleep(0.01)])
        assert capsys.readouterr().err == said


def test_a_bar_that_stop_cuts_short_is_closed(monkeypatch):
    def stop():
        raise KeyboardInterrupt

    closed = []
    monkeypatch.setattr("kestrel.base.bars.Bar.close", lambda bar: closed.append(id(bar)))
    with pytest.raises(KeyboardInterrupt) as _keeps_the_bar_alive:
        call_all([numba.njit(lambda: 1), stop])
    assert len(closed) == 1


def test_a_revision_is_that_of_the_hub(tiny, smollm):
    assert Checkpoint(DEFAULT_MODEL, smollm.name).folder == smollm
    for model, cause in [(DEFAULT_MODEL, "with the revision 'no-such'"), (tiny, "is a folder")]:
        with pytest.raises(ValueError, match=cause):
            LLM(model, device="cpu", revision="no-such")


def test_what_the_engine_imports_is_declared():
    """Apart from the course, which has an extra of its own."""
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    ranges = project["dependencies"] + extras["gpu"] + extras["lab"]
    declared = {re.match(r"[\w-]+", each)[0].replace("-", "_") for each in ranges}
    ours = [x for name, x in sources() if name.split(".")[1] not in ("course", "lessons")]
    used = {name.split(".")[0] for source in ours for name in imports(source)}
    assert used - declared - sys.stdlib_module_names == {"kestrel", "matplotlib"}


def test_a_mistake_is_one_line_not_a_traceback(tmp_path):
    command = [sys.executable, "-m", "kestrel.cli", "chat", "--temperature", "-1"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (
        1,
        "Error: temperature must be 0 or more, not -1.0.\n",
    )


def test_doctor():
    result = CliRunner().invoke(app, ["doctor", "--device", "cpu"])
    assert (result.exit_code, result.stdout.count(" ok\n")) == (0, 11)
    result = CliRunner().invoke(app, ["doctor", "--device", "cpu", "--quantised"])
    assert (result.exit_code, result.stdout.count(" ok\n")) == (0, 13)


def test_the_engine_imports_nothing_that_it_does_not_need(tiny):
    script = f"""import sys, kestrel
kestrel.LLM({str(tiny)!r}, device="cpu").generate([[1, 2]])
print(*{{name.split(".")[0] for name in sys.modules}})"""
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    unwanted = {"triton", "transformers", "matplotlib", "IPython", "ipywidgets", "fastapi", "typer"}
    assert "numba" in loaded and loaded & unwanted == set()
