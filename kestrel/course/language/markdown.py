"""Translate Markdown a passage at a time: a paragraph, a heading, a list's item or a cell."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.front_matter import front_matter_plugin

from kestrel.course.language.markup import Say, reword_html, translate_html
from kestrel.course.language.phrasebook import HAN, english_in
from kestrel.course.language.speaking import is_english, phrasebook, translate

WORDS_IN_MATHS = re.compile(r"(?<=\\text\{)[^{}]*")
ADMONITIONS = "{note}", "{warning}"  # fences that hold prose
NOT_YET = "(not yet translated)"
TARGET = re.compile(r"\]\([^)]*\)")


class Passage(NamedTuple):
    kind: str  # such as "paragraph", "heading", "td", "html_block" or "math_block"
    start: int
    end: int
    text: str


@cache
def parser() -> MarkdownIt:
    markdown = MarkdownIt("commonmark").enable("table")
    return markdown.use(deflist_plugin).use(dollarmath_plugin).use(front_matter_plugin)


def passages(source: str) -> Iterator[Passage]:
    lines = [0, *accumulate(len(line) + 1 for line in source.split("\n"))]
    tokens, at = parser().parse(source), 0
    for before, token in pairwise([*tokens[:1], *tokens]):
        if token.map and token.type in ("html_block", "math_block"):
            start, at = lines[token.map[0]], min(lines[token.map[1]], len(source))
            yield Passage(token.type, start, at, source[start:at])
        elif token.map and token.type == "fence" and token.info in ADMONITIONS:
            top = lines[token.map[0] + 1]
            for kind, start, end, text in passages(token.content):
                yield Passage(kind, top + start, top + end, text)
        elif token.map and token.type == "inline" and token.content:
            # The source has indents and quotation marks between its lines, and escapes in a table.
            words = (re.escape(word).replace(r"\|", r"\\?\|") for word in token.content.split())
            start = max(at, lines[token.map[0]])
            if found := re.compile(r"[\s>]+?".join(words)).search(source, start):
                text, at = re.sub(r" *\n *", " ", token.content), found.end()
                yield Passage(before.type.removesuffix("_open"), found.start(), at, text)


def has_words(passage: str) -> bool:
    return bool(english_in(TARGET.sub("]", passage).replace('"', " ")))


def reword_markdown(source: str, say: Say, say_html: Say, skip: str = "") -> str:
    """`skip` is a kind of passage. The glossary's terms are in both languages already."""
    done, at = [], 0
    for kind, start, end, text in passages(source):
        if kind == "html_block":
            said = say_html(text)
        elif kind == "math_block":
            said = WORDS_IN_MATHS.sub(lambda words: say_html(words[0]), text)
        elif kind == skip or not has_words(text) or (kind == "dt" and HAN.search(text)):
            continue
        else:
            said = say(text).replace("|", r"\|" if kind in ("th", "td") else "|")
        done += [source[at:start], said]
        at = end
    return "".join([*done, source[at:]])


class _Notes(list[str]):
    def take(self, text: str) -> str:
        self.extend([text.strip()] * has_words(text))
        return text


def messages_of(source: str) -> list[str]:
    notes = _Notes()
    reword_markdown(source, notes.take, lambda html: reword_html(html, notes.take))
    return notes


def messages_in_html(html: str) -> list[str]:
    reword_html(html, (notes := _Notes()).take)
    return notes


def translate_markdown(source: str, skip: str = "") -> str:
    return source if is_english() else reword_markdown(source, _or_marked, translate_html, skip)


def translate_text(source: str) -> str:
    """Markdown that may hold no HTML."""
    return reword_markdown(
        source, lambda text: translate_passage(text) or f"{text} {translate(NOT_YET)}", translate
    )


def translate_passage(text: str) -> str | None:
    """All of it or none: a paragraph that has changed is not shown half in each language."""
    if text in (book := phrasebook()).messages:
        return book.messages[text]
    cost, said = book.read(text)
    return said if cost < 1 else None


def _or_marked(text: str) -> str:
    marked = f'<span class="untranslated" lang="en">{text}</span>'
    return translate_passage(text) or f"{marked} {translate(NOT_YET)}"
