"""Days and terms become links, in a small book from which day 4 has been dropped."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tools.book.days import mentions
from tools.book.terms import read_terms

ROOT = Path(__file__).parents[1]
BOOK = {
    "conf.py": """
extensions = ["myst_parser", *(f"tools.book.{x}" for x in ("days", "definitions", "glossary"))]
source_suffix = {".md": "markdown", ".ipynb": "markdown"}
exclude_patterns = ["notebooks/day04*"]
myst_enable_extensions = ["deflist"]
""",
    "index.md": """# Day 3 in a heading
Days 3 and 4, day
24, `day 3`, and [a layout](notebooks/day04_data_layout.ipynb).
[A cache](notebooks/day03_cache_in_software.ipynb). [Deleted](notebooks/day08_tiling.ipynb).

| Week | Days |
|---|---|
| 24 | 3, then 4 to 24 |

```{toctree}
:glob:
:hidden:
*/*
```
""",
    "book/glossary.md": """# Glossary
AoS · 结构体数组
: Fields lie together. See day 4.

eviction · 淘汰
: Making `room`. See day 3.

miss rate · 缺失率
: The share that miss. See day 3.

prefix · 前缀
: A start. See day 24.

set · 组
: A group of places. See day 3.
""",
    "notebooks/day03_cache_in_software.ipynb": (
        "# Three\nOn day 3 we set a line free: it is *evicted* from one of the *sets*."
    ),
    "notebooks/day04_data_layout.ipynb": "# Four",
    "notebooks/day24_prefix_fingerprints.ipynb": (
        "# Prefix\nA prefix is a set. Miss. The miss\nrates differ, and the miss rate is low."
    ),
}


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    return built(BOOK, tmp_path_factory.mktemp("links"))


def built(book, place):
    folder, site = place / "book", place / "site"
    for name, text in book.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text(text, "utf-8")
    subprocess.run([sys.executable, "-m", "sphinx", "-qW", folder, site], cwd=ROOT, check=True)
    body = re.compile(r'role="main">(.*?)<div class="sphinxsidebar"', re.S)
    return {x.stem[:5]: body.search(x.read_text("utf-8"))[1] for x in site.rglob("*.html")}


def links(html):
    """The words of each, the start of its page's name, and its anchor."""
    found = re.findall(
        r'<a [^>]*href="(?:[^"]*/)?(\w{5})\w*\.html#?([^"]*)"[^>]*>(.*?)</a>', html, re.S
    )
    return [(" ".join(re.sub("<.*?>", "", words).split()), page, at) for page, at, words in found]


def test_days_are_links_and_a_dropped_day_is_plain_text(pages):
    assert [link[:2] for link in links(pages["index"])] == [
        ("3", "day03"),
        ("day 24", "day24"),
        ("A cache", "day03"),
        ("3", "day03"),
        ("24", "day24"),
    ]
    assert all(words in pages["index"] for words in (" and 4, ", "a layout", "Deleted", "4 to "))


def test_an_entry_has_an_anchor_and_leads_to_the_place_that_defines_it(pages):
    assert re.search(r'<dl [^>]*id="term-aos">.*?See day 4\.', pages["gloss"], re.S)
    assert links(pages["gloss"]) == [
        ("day 3", "day03", "term-eviction"),
        ("day 3", "day03", "term-miss-rate"),
        ("day 24", "day24", "term-prefix"),
        ("day 3", "day03", "term-set"),
    ]
    glossed = re.findall(r'class="gloss" id="term-(.*?)"', pages["day03"])
    assert sorted(glossed) == ["eviction", "miss-rate", "set"]


def test_a_term_is_linked_where_it_is_stressed_and_later_only_if_it_is_unmistakable(pages):
    assert links(pages["day03"]) == [
        ("evicted", "gloss", "term-eviction"),
        ("sets", "gloss", "term-set"),
    ]
    assert links(pages["day24"]) == [
        ("prefix", "gloss", "term-prefix"),
        ("miss rates", "gloss", "term-miss-rate"),
    ]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("Days 4, 5 and 28 and appendix 31", {"4": 4, "5": 5, "28": 28, "appendix 31": 31}),
        ("days 17 to 20, 22 or 24", {"17": 17, "20": 20, "22": 22, "24": 24}),
        ("Day 3's rule, on day 1, 20 times", {"Day 3": 3, "day 1": 1}),
        ("on days 2 and 3, 16 tokens", {"2": 2, "3": 3}),
        ("in 30 days, today 3, day 99, a day 1,000 times", {}),
        ("见第 8 天和附录 33。", {"第 8 天": 8, "附录 33": 33}),
        ("第 7、8 和 9 天，第 17 至 20 天", {"7": 7, "8": 8, "9": 9, "17": 17, "20": 20}),
        ("附录 31 和 32", {"31": 31, "32": 32}),
        ("30 天里的第 3 步，第 99 天", {}),
    ],
)
def test_only_numbers_that_are_days_are_taken_for_days(text, named):
    assert {text[start:end]: day.number for start, end, day in mentions(text)} == named


@pytest.mark.parametrize(
    ("glossary", "said"),
    [
        ("way · 路\n: A place.\n", "must end in"),
        ("way · 路\n: A place. See day 99.\n", "must end in"),
        ("way\n: A place. See day 3.\n", "must be written"),
        ("way · 路\n: A place. See day 3.\n\n" * 2, "twice"),
    ],
)
def test_a_faulty_entry_is_named(glossary, said):
    with pytest.raises(ValueError, match=f"'way'.*{said}"):
        read_terms(glossary)


def test_in_chinese_a_term_is_linked_where_its_english_name_follows(tmp_path):
    chapters = {
        "notebooks/day03_cache_in_software.ipynb": "# 三\n先组织一下：这叫*换出*（evicted）。",
        "notebooks/day24_prefix_fingerprints.ipynb": "# 前缀\n第3天的缺失率，KV前缀，一组。",
        "conf.py": BOOK["conf.py"] + "from kestrel.course import speak\nspeak('zh')",
    }
    pages = built(BOOK | chapters, tmp_path)
    assert links(pages["day03"]) == [("换出", "gloss", "term-eviction")]
    assert links(pages["day24"]) == [
        ("第3天", "day03", ""),
        ("缺失率", "gloss", "term-miss-rate"),
        ("前缀", "gloss", "term-prefix"),
    ]
    assert 'title="prefix · 前缀：A start."' in pages["day24"]
