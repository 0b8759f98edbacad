"""`kestrel lab` never copies over a reader's work. test_installed.py runs it from a wheel."""

import errno
from pathlib import Path

import pytest
from typer.testing import CliRunner

from kestrel.cli import app
from kestrel.course import copying
from kestrel.course.manifest import DAYS


@pytest.fixture
def mine(tmp_path):
    return tmp_path / "my 书"


@pytest.fixture
def give(mine):
    """Copy an edition. Return what was said to be done, and what the folder then holds."""

    def give(**chapters):
        files = {f"{name}.ipynb": text.encode() for name, text in chapters.items()}
        done = copying.copy_chapters(files, mine)
        held = {path.stem: path.read_text() for path in mine.glob("*.ipynb") if path.is_file()}
        return {how: names for how, names in vars(done).items() if names}, held

    return give


def test_a_second_run_keeps_edits_and_brings_back_what_was_deleted(give, mine):
    assert give(a="1", b="1") == ({"added": ["a.ipynb", "b.ipynb"]}, {"a": "1", "b": "1"})
    (mine / "a.ipynb").write_text("mine")
    assert give(a="1", b="1") == ({}, {"a": "mine", "b": "1"})
    (mine / "b.ipynb").unlink()
    assert give(a="1", b="1") == ({"added": ["b.ipynb"]}, {"a": "mine", "b": "1"})


def test_a_new_edition_replaces_only_what_was_not_changed_and_is_offered_once(give, mine):
    give(a="1", b="1")
    (mine / "a.ipynb").write_text("mine")
    done, held = give(a="2", b="2", c="2")
    assert done == {"added": ["c.ipynb"], "updated": ["b.ipynb"], "beside": ["a_new.ipynb"]}
    assert held == {"a": "mine", "a_new": "2", "b": "2", "c": "2"}
    (mine / "a_new.ipynb").write_text("mine too")
    assert give(a="3")[1] == held | {"a_new": "mine too", "a_new2": "3"}
    (mine / "a_new2.ipynb").unlink()
    assert give(a="3") == ({}, held | {"a_new": "mine too"})


@pytest.mark.parametrize("record", [b"", b"[1]", b"7", b'{"a.ipynb": null}', b"\xff"])
def test_with_a_damaged_record_all_that_differs_is_the_readers(give, mine, record):
    give(a="1", b="1")
    (mine / copying.RECORD).write_bytes(record)
    assert give(a="2", b="1") == ({"beside": ["a_new.ipynb"]}, {"a": "1", "a_new": "2", "b": "1"})


def test_a_folder_with_a_chapters_name_is_left_alone(give, mine):
    (mine / "a.ipynb").mkdir(parents=True)
    assert give(a="1") == ({"beside": ["a_new.ipynb"]}, {"a_new": "1"})


def test_a_full_disk_leaves_no_half_of_a_chapter(give, mine, monkeypatch):
    def fill_up(path, content, write=Path.write_bytes):
        write(path, content[:1])
        raise OSError(errno.ENOSPC, "No space left on device")

    give(a="old")
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(Path, "write_bytes", fill_up)
        give(a="new")
    assert {path.name for path in mine.iterdir()} == {"a.ipynb", copying.RECORD}
    assert give(a="new") == ({"updated": ["a.ipynb"]}, {"a": "new"})


def lab(*words):
    return CliRunner().invoke(app, ["lab", *map(str, words), "--copy-only"])


def test_the_command_copies_every_chapter_and_refuses_a_bad_folder(mine):
    assert "Name one folder" in str(lab(mine, "more").exception) and not mine.exists()
    assert "Start with day01" in lab(mine).output
    assert len(list(mine.glob("*.ipynb"))) == len(DAYS)
    blocked = mine / DAYS[1].notebook / "below"
    assert f"Cannot write to {blocked}: a file is in the way" in str(lab(blocked).exception)
