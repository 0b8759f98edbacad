"""The Makefile's own logic, run in an empty folder with stand-ins for Python."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Its `-m venv` makes an environment with a copy of itself, and its pip does nothing.
PYTHON = """#!/bin/sh
case "$1 $2" in
-c*) exit {is_old:d} ;;
"-m venv") mkdir -p "$3/bin" && touch "$3/pyvenv.cfg" && cp "$0" "$3/bin/python" ;;
esac
"""


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def run_make(*words):
    settings = {"PATH": os.environ["PATH"]}  # not those of the make that runs the tests
    return subprocess.run(["make", *words], env=settings, capture_output=True, text=True)


@pytest.fixture(autouse=True)
def clone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("Makefile", "requirements.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, name)
    for name in ("old", "new"):
        program(Path(name), PYTHON.format(is_old=name == "old"))


def test_too_old_a_python_is_refused_before_it_makes_an_environment():
    done = run_make("setup", "PYTHON=./old")
    assert done.returncode and "needs Python 3.11 or later" in done.stdout
    assert not Path(".venv").exists()


@pytest.mark.parametrize(("maker", "is_kept"), [("./old", False), ("./new", True)])
def test_an_environment_is_made_again_only_if_its_python_is_too_old(maker, is_kept):
    subprocess.check_call([maker, "-m", "venv", ".venv"])
    Path(".venv/package").touch()
    assert run_make("setup", "PYTHON=./new").returncode == 0
    assert Path(".venv/bin/python").read_text() == Path("new").read_text()
    assert Path(".venv/package").exists() == is_kept


def test_the_book_builds_where_make_ignores_its_own_path():
    """As macOS's make 3.81 does. A PATH on the command line overrides the Makefile's."""
    program(Path(".venv/bin/jupyter-book"), "#!/bin/sh\ntouch built")
    program(Path(".venv/bin/python"), "#!/bin/sh\n")
    program(Path("benchmarks/gpu_run.ipynb"), "")
    installed = "-o", ".venv/.installed", "-o", "web/node_modules/.installed"
    assert run_make("pages", *installed, f"PATH={os.defpath}").returncode == 0
    assert Path("built").exists()
