"""The Colab button and set-up cell, and the summary that ends `make test`."""

import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import nbformat
import pytest
from grading_kit import RIGHT, grade, notebook, opening, results, write
from IPython.core.inputtransformer2 import TransformerManager

from kestrel.course.reader import saved
from tools import address, run_tests

URL = "https://github.com/owner/kestrel"
CHAPTER = "day01_memory_wall.ipynb"


@pytest.fixture
def clone(tmp_path):
    (tmp_path / "notebooks").mkdir()
    shutil.copy(address.ROOT / "notebooks" / CHAPTER, tmp_path / "notebooks")
    shutil.copy(address.ROOT / "_config.yml", tmp_path)
    address.apply(tmp_path, "", "main")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.*")}


def run_cell(source, shell=None):
    """A `!` line goes to `shell`, with its {names} filled in as IPython would."""
    scope = {}
    system = SimpleNamespace(system=lambda line: shell(line.format(**scope), scope))
    scope["get_ipython"] = lambda: system
    exec(TransformerManager().transform_cell(source), scope)


def test_every_chapter_follows_the_setting():
    for path in address.ROOT.glob("notebooks/*.ipynb"):
        wanted = address.addressed(path, *address.setting(address.ROOT))
        assert nbformat.read(path, 4).cells[:3] == wanted.cells[:3], f"{path.name}: make address"


def test_an_address_reaches_the_button_and_the_cell_and_can_be_taken_back(clone):
    before = contents(clone)
    assert b"github.com" not in before[clone / "_config.yml"]
    assert address.apply(clone, f"{URL}.git/", "abc123") == 1
    title, set_up, *_ = nbformat.read(clone / "notebooks" / CHAPTER, 4).cells
    assert address.setting(clone) == (URL, "abc123")
    assert f"/github/owner/kestrel/blob/gh-pages/notebooks/{CHAPTER}" in title.source
    assert title.source.count("Open in Colab") == 1 and "/abc123.zip" in set_up.source
    address.apply(clone, "", "main")
    assert contents(clone) == before


@pytest.mark.parametrize("url", ["github.com/a/b", f'{URL}"; ls "', f"{URL}/$(ls)", f"{URL}\n"])
def test_a_bad_address_changes_nothing(clone, url):
    before = contents(clone)
    with pytest.raises(ValueError, match="not an address"):
        address.apply(clone, url, "main")
    assert contents(clone) == before


def test_the_cell_installs_only_when_kestrel_is_missing_and_pins_the_rest(monkeypatch):
    calls = []

    def shell(line, scope):
        calls.append((line, Path(scope["pins"].name).read_text().split()))

    run_cell(address.set_up(URL, "abc123"), shell)
    assert calls == []
    found = metadata.distributions
    monkeypatch.setattr(metadata, "distributions", lambda name=None: [] if name else found())
    run_cell(address.set_up(URL, "abc123"), shell)
    [(line, pins)] = calls
    assert line.endswith(f'"kestrel-course[course] @ {URL}/archive/abc123.zip"')
    run_cell(address.set_up("https://example.org/k", "abc123"), shell)
    assert calls[1][0].endswith('"kestrel-course[course] @ git+https://example.org/k@abc123"')
    assert f"numba==={metadata.version('numba')}" in pins
    with pytest.raises(RuntimeError, match="no public address"):
        run_cell(address.set_up("", "main"))


@pytest.fixture
def drive(monkeypatch):
    """A stand-in for Colab's module, which Colab imports before the first cell."""
    monkeypatch.setitem(sys.modules, "google.colab", colab := Mock())
    monkeypatch.setenv("MY_KESTREL", "")
    return colab.drive


def test_in_colab_the_cell_as_it_comes_keeps_the_readers_parts_on_drive(drive):
    run_cell(address.set_up("", "main"))
    drive.mount.assert_called_once_with("/content/drive")
    assert saved.folder() == Path("/content/drive/MyDrive/my_kestrel")


def test_a_reader_who_refuses_drive_is_told_what_is_lost_and_can_try_again(drive, capsys):
    drive.mount.side_effect = [Exception("credential propagation was unsuccessful"), None]
    run_cell(address.set_up("", "main"))
    said = capsys.readouterr().out
    assert "was unsuccessful" in said and "will delete" in said and "run this cell again" in said
    assert saved.folder() == Path("my_kestrel")
    run_cell(address.set_up("", "main"))
    assert "will delete" not in capsys.readouterr().out
    assert saved.folder().is_relative_to("/content/drive")


def test_drive_is_left_alone_when_the_box_is_cleared_and_outside_colab(drive, monkeypatch, capsys):
    run_cell(address.set_up("", "main").replace("keep_on_drive = True", "keep_on_drive = False"))
    monkeypatch.delitem(sys.modules, "google.colab")
    run_cell(address.set_up("", "main"))
    assert not drive.mount.called and capsys.readouterr().out == ""
    assert saved.folder() == Path("my_kestrel")


def test_a_hand_in_is_marked_with_this_set_up_cell_or_one_that_needs_colab(tmp_path):
    cells = {
        "given": address.set_up("", "main"),
        "older": "from google.colab import drive\n\ndrive.mount('/content/drive')",
    }
    files = {f"{n}.ipynb": notebook(cell, opening(2), RIGHT, day=None) for n, cell in cells.items()}
    assert results(grade(write(tmp_path / "class", files))) == dict.fromkeys(cells, "passed")


def test_the_summary_has_a_line_per_day_and_the_reasons_for_skips(tmp_path):
    (tmp_path / "test_a.py").write_text("""import pytest
def test_plain(): pass
@pytest.mark.parametrize("day", ["day02", "day03", "day12"])
def test_x(day):
    if day == "day12": pytest.skip("needs a GPU")
    assert day == "day02"
""")
    (tmp_path / "test_b.py").write_text("import pytest; pytest.importorskip('no', reason='no no')")
    command = [sys.executable, "-m", "pytest", "--junitxml=out.xml"]
    subprocess.run(command, cwd=tmp_path, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    lines = run_tests.summary(run_tests.read_report(tmp_path / "out.xml"))
    assert [" ".join(line.split()).split(" tests")[0] for line in lines if line] == [
        "The package ok 0 cells 1",
        "Day 2: Lines and locality ok 0 cells 1",
        "Day 3: A cache in software FAILED 0 cells 1",
        "Day 12: Global memory skipped 0 cells 0",
        "Skipped:",
        "1 no no",
        "1 needs a GPU",
        "Failed:",
        "test_a::test_x[day03]",
    ]
