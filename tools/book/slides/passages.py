"""Find what a paragraph offers a slide: its definitions, its question, its first or last words.

A rule that reads words reads the English. What is shown comes from the edition's own notebook.
"""

import re
from dataclasses import dataclass
from functools import cache

from kestrel.course.manifest import Day
from tools.book.places import ROOT
from tools.book.slides.text import Block, plain, words
from tools.book.terms import Term, read_terms

ITALIC = re.compile(r"<em>(.*?)</em>")
QUESTION = re.compile(r"<strong>(?:(?!</strong>).)*[?？]</strong>")
LEANS_BACK = re.compile(
    r"(That|It|Its|They|The other|If not|We call|The first(?=,)|When they|Behind it)\b"
    r"|(\S+ ){0,5}([Tt]his|[Tt]hese|[Tt]hose|[Ss]uch an?|Such|that does|therefore|them)\b"
)
STEM = 5  # letters that *evicted* and "eviction" must have in common
MOST_WORDS = 48  # of one definition


@dataclass(frozen=True)
class Passage:
    """One block, in both languages."""

    english: Block
    shown: Block

    @property
    def kind(self) -> str:
        return self.english.kind

    @property
    def in_english(self) -> "Passage":
        return Passage(self.english, self.english)

    @property
    def asks(self) -> bool:
        return self.kind == "paragraph" and bool(QUESTION.search(self.english.inside))

    def question(self) -> tuple[str, str]:
        """What leads up to the last question in bold, and that question."""
        *_, last = QUESTION.finditer(self.shown.inside)
        before = Block("paragraph", f"<p>{self.shown.inside[: last.end()]}</p>").sentences
        return " ".join(before[:-1]), before[-1]

    def first_words(self) -> str:
        """The first sentence, and the second too if the first is very short."""
        count = 2 if words(self.english.sentences[0]) < 9 else 1
        return " ".join(self.shown.sentences[:count])

    def last_words(self) -> str:
        if self.asks:
            return self.question()[1]
        count = 2 if words(self.english.sentences[-1]) < 9 else 1
        return " ".join(self.shown.sentences[-count:])

    def definitions(self, day: Day) -> list[tuple[str, int]]:
        """Each sentence with one of the day's terms in italics, and its length in English.

        One such as "This is *tiling*." brings the sentence before it.
        """
        if self.kind != "paragraph":
            return []
        english, shown = self.english.sentences, self.shown.sentences
        chosen: dict[int, tuple[int, int]] = {}  # by its last sentence: its first, and its length
        for (at, term), (here, _) in zip(_italics(english), _italics(shown), strict=False):
            is_recalled = english[at].startswith(f"<em>{term}</em> is")
            is_defined = is_recalled or _stem(plain(term)) in _terms(day)
            if is_defined and not english[at].startswith("("):
                leans = bool(at and here) and _leans_on(english[at], english[at - 1])
                if (length := words(*english[at - leans : at + 1])) <= MOST_WORDS:
                    first, more = chosen.pop(here - 1, (here - 1, 0)) if leans else (here, 0)
                    length = more + words(english[at]) if more else length
                    chosen.setdefault(here, (first, length))
        return [(" ".join(shown[first : last + 1]), n) for last, (first, n) in chosen.items()]


def _leans_on(sentence: str, before: str) -> bool:
    is_brief = words(sentence) < 8 and sentence.startswith(("The ", "What "))
    return (is_brief or bool(LEANS_BACK.match(sentence))) and not before.startswith("(")


def _italics(sentences: list[str]) -> list[tuple[int, str]]:
    return [(at, text) for at, each in enumerate(sentences) for text in ITALIC.findall(each)]


def _stem(term: str) -> str:
    return term.lower().removesuffix("s")[:STEM]


@cache
def _terms(day: Day) -> set[str]:
    return {_stem(name) for term in _glossary() if day in term.meanings for name in term.names}


@cache
def _glossary() -> list[Term]:
    return list(read_terms((ROOT / "book/glossary.md").read_text("utf-8")).values())
