"""The zip of the source that the site offers."""

import subprocess
import zipfile

import pytest

from tools.book.source import how_to_get, how_to_install, source_files, write_zip

CONFIG = 'repository:\n  url: "{}"\n  branch: "main"\n'


@pytest.fixture
def clone(tmp_path):
    (root := tmp_path / "clone").mkdir()
    for name in ("run", "前缀 a.md", "deleted"):
        (root / name).write_text(name, "utf-8")
    (root / "_config.yml").write_text(CONFIG.format(""))
    (root / "run").chmod(0o755)
    subprocess.run("git init -q && git add .", shell=True, cwd=root, check=True)
    (root / "deleted").unlink()
    (root / "private.py").touch()
    return root


def test_the_zip_has_the_tracked_files_and_an_unpacked_copy_makes_it_again(clone, tmp_path):
    write_zip(clone, source_files(clone), first := tmp_path / "first.zip")
    with zipfile.ZipFile(first) as archive:
        modes = {x.filename: x.external_attr >> 16 & 0o777 for x in archive.infolist()}
        archive.extractall(tmp_path)
    assert modes == {
        "kestrel-course/.source-files": 0o644,
        "kestrel-course/_config.yml": 0o644,
        "kestrel-course/run": 0o755,
        "kestrel-course/前缀 a.md": 0o644,
    }
    copy = tmp_path / "kestrel-course"
    (copy / "run").chmod(0o755)  # as unzip does, and zipfile does not
    (copy / "private.py").touch()
    write_zip(copy, source_files(copy), second := tmp_path / "second.zip")
    assert second.read_bytes() == first.read_bytes()


def test_set_up_offers_the_zip_and_the_address_if_there_is_one(clone):
    assert 'href="../kestrel-course.zip"' in how_to_get(clone)
    assert "git clone" not in how_to_get(clone)
    (clone / "_config.yml").write_text(CONFIG.format("https://github.com/a/b"))
    assert "unzip kestrel-course.zip" in how_to_get(clone)
    assert "git clone https://github.com/a/b kestrel-course\n" in how_to_get(clone)


def test_the_install_commands_need_no_git_with_any_address(clone):
    zipped = "./kestrel-course.zip[lab]"
    for url, wanted in {
        "": zipped,
        "https://example.org/a/b": zipped,
        "https://github.com/a/b": "kestrel-course[lab] @ https://github.com/a/b/archive/main.zip",
    }.items():
        (clone / "_config.yml").write_text(CONFIG.format(url))
        page = how_to_install(clone)
        assert page.count(f'pip install "{wanted}"\n') == page.count("kestrel lab\n") == 2
        assert ('href="../kestrel-course.zip"' in page) == (wanted == zipped)


def test_a_copy_with_no_list_of_its_files_offers_none(tmp_path):
    (tmp_path / "_config.yml").write_text(CONFIG.format(""))
    assert source_files(tmp_path) == []
    assert "no source to offer" in how_to_get(tmp_path)
