"""Every Chinese message keeps what its source has, and uses the glossary's terms."""

import pytest

from kestrel.course.language.catalogues import catalogue_path, messages_in
from kestrel.course.language.phrasebook import FIELD
from kestrel.course.language.speaking import phrasebook, speaking
from tools.translations import files
from tools.translations.rules import faults
from tools.translations.sources import files_by_catalogue

NAMES = sorted(path.stem for path in catalogue_path("zh", "kit").parent.glob("*.po"))


@pytest.mark.parametrize(
    ("english", "chinese", "fault"),
    [
        ("Call `f(x)`.", "调用 `f(y)`。", "lacks the code `f(x)`"),
        ("It has 1,024 rows.", "它有 1,042 行。", "lacks the number 1,024"),
        ("So $n^2$ of them.", "所以有 $n^3$ 个。", "lacks the formula $n^2$"),
        ("See [this](a.md).", "见[这里](b.md)。", "lacks the link ](a.md)"),
        ("{v1} of {v2}", "共 {v1} 个", "lacks the field {v2}"),
        ("{v1} rows", "{v1} 行 {v2}", "adds the field {v2}"),
        (
            "The working set grows.",
            "活跃数据变多了。",
            "lacks the glossary's term for 'working set'",
        ),
        ("**Why?** Guess.", "**为什么？**猜一猜。", "has other emphasis"),
        ("Yes, it is.", "是的,没错。", "has half-width punctuation"),
        ("two\nlines", "两行", "has another number of lines"),
    ],
)
def test_each_rule_finds_its_fault(english, chinese, fault):
    assert next(faults(english, chinese)).startswith(fault)


@pytest.mark.parametrize("name", NAMES)
def test_no_translation_breaks_a_rule(name):
    assert name in files_by_catalogue()
    current = [each for each in files.stored(name) if each.id and each.string and not each.fuzzy]
    broken = {x.id: list(faults(x.id, x.string, x.user_comments)) for x in current}
    assert current and {english: found for english, found in broken.items() if found} == {}


@pytest.mark.parametrize("name", [name for name in NAMES if not name.startswith(("book-", "scr"))])
def test_each_message_with_fields_is_found_again_in_the_text_that_it_makes(name):
    """With the catalogues that are read beside it, any of which could take its words."""
    with speaking("zh", name):
        book = phrasebook()
    made = (
        FIELD.sub(lambda field: f"{field[0][2:-1]}7", english)
        for english, chinese in messages_in("zh", name).items()
        if FIELD.search(english) and chinese != english
    )
    assert [text for text in made if book.read(text).cost >= 1] == []


def test_a_changed_paragraph_is_listed_and_keeps_its_old_translation_as_fuzzy(
    tmp_path, monkeypatch
):
    (page := tmp_path / "page.md").write_text("A line has 64 bytes.\n\nIt stays.")
    monkeypatch.setattr("tools.translations.sources.files_by_catalogue", lambda: {"a": [page]})
    monkeypatch.setattr(files, "catalogue_path", lambda *_: tmp_path / "a.po")
    catalogue = files.updated("a")
    for message, chinese in zip(
        files.missing(catalogue), ["一行 64 字节。", "不变。"], strict=True
    ):
        message.string = chinese
    files.write("a", catalogue)
    assert files.missing(files.updated("a")) == []
    page.write_text("A line has 128 bytes.\n\nIt stays.")
    (changed,) = files.missing(files.updated("a"))
    assert (changed.id, changed.string, changed.fuzzy) == (
        "A line has 128 bytes.",
        "一行 64 字节。",
        True,
    )
