"""Tie the glossary to the chapters: an anchor for each term, and links both ways."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.search.en import SearchEnglish

from kestrel.course.manifest import Day
from tools.book.definitions import definition
from tools.book.places import colon, day_of
from tools.book.prose import link, splice, texts
from tools.book.terms import BETWEEN, Term, anchor_of, read_terms

GLOSSARY = "book/glossary"
# A phrase, or a name such as TLB or bf16. A lone word such as "set" often has its everyday sense.
# So has a Chinese word of one or two characters.
UNMISTAKABLE = re.compile(r"[ A-Z0-9-]|[\u4e00-\u9fff]{3}")
# A Chinese name has no space around it. 缓存行为 is "cache behaviour", and holds no cache line.
START, END = r"(?:(?<![\w-])|(?![ -~]))", r"(?:(?![\w-])|(?<![ -~]))(?!(?<=行)为)"

Span = tuple[int, int]
stem = cache(SearchEnglish({}).stem)


def tie(app: Any, page: nodes.document) -> None:
    day = day_of(app.env.docname)
    if GLOSSARY in app.env.found_docs and (day or app.env.docname == GLOSSARY):
        source = Path(app.env.doc2path(GLOSSARY))
        app.env.note_dependency(str(source))
        terms = read_terms(source.read_text("utf-8"))
        if day:
            link_new_terms(app, page, day, [x for x in terms.values() if day in x.meanings])
            link_old_terms(app, page, day, list(terms.values()))
        else:
            anchor_entries(page, terms)


def anchor_entries(page: nodes.document, terms: dict[str, Term]) -> None:
    for entries in list(page.findall(nodes.definition_list)):
        anchored: list[nodes.Node] = []
        for heading, *meanings in entries.children:
            term = terms[anchor_of(heading.rawsource.partition(BETWEEN)[0])]
            for day in (day for meaning in meanings for day in _link_to_day(meaning)):
                day["refuri"] += f"#{term.anchor}"
            anchored.append(definition(term.anchor, "term", _both_names(term), meanings))
        entries.replace_self(anchored)


def link_new_terms(app: Any, page: nodes.document, day: Day, terms: list[Term]) -> None:
    """Link each where the chapter defines it, and mark that place for search and the glossary."""
    left = sorted(terms, key=lambda term: -len(term.names[0]))  # "cache line" before "cache"
    for find in (_stressed, _bracketed, _stressed_loosely, _mentioned):
        for term in list(left):
            if found := next(((t, x) for t in texts(page) if (x := find(term, t))), None):
                text, (start, end) = found
                title = term.explained(term.meanings[day])
                words = link(app, text[start:end], GLOSSARY, term.anchor, title)
                splice(text, [(start, end, nodes.inline("", "", words, _gloss(term, day)))])
                left.remove(term)
    for term in left:  # taught, but in other words
        next(texts(page)).parent.append(_gloss(term, day))


def link_old_terms(app: Any, page: nodes.document, day: Day, terms: list[Term]) -> None:
    """For a reader who starts in the middle: the first use of each term of an earlier day."""
    known = {
        name: (term, term.explained(term.meanings[max(days, key=lambda each: each.number)]))
        for term in sorted(terms, key=lambda term: min(each.number for each in term.meanings))
        if (days := [each for each in term.meanings if each.number <= day.number])
        for name in term.written_names
        if UNMISTAKABLE.search(name)
    }
    if not known:
        return
    pattern, linked = _any_of(known), {term.anchor for term in terms if day in term.meanings}
    for text in texts(page):
        links = []
        for found in pattern.finditer(text):
            term, meaning = known[" ".join(found[1].split())]
            if term.anchor not in linked:
                linked.add(term.anchor)
                links.append((*found.span(), link(app, found[0], GLOSSARY, term.anchor, meaning)))
        splice(text, links)


def _link_to_day(meaning: nodes.definition) -> list[nodes.reference]:
    """The one just before the full stop of "See day N.", or none if that day has been dropped."""
    parts = meaning[0].children
    return [
        link
        for before, link, after in zip(parts, parts[1:], parts[2:], strict=False)
        if isinstance(link, nodes.reference) and after in (".", "。")
        if before.astext().rstrip().endswith(("See", "见"))
    ][-1:]


def _bracketed(term: Term, text: nodes.Text) -> Span | None:
    """A Chinese chapter gives the English name in brackets, after a term that it defines."""
    after = text and _is_stressed(text) and text.parent.next_node(descend=False, siblings=True)
    given = re.match(r"\s*（([^）]*)）", after.astext()) if after else None
    names = set(map(_stems, re.split("[，、,]", given[1].lower()))) if given else set()
    return (0, len(text)) if names and names & {_stems(x.lower()) for x in term.names} else None


def _stressed(term: Term, text: nodes.Text) -> Span | None:
    """A chapter sets a term in italics where it defines it."""
    is_term = _is_stressed(text) and _any_of(term.written_names, re.I).fullmatch(text)
    return (0, len(text)) if is_term else None


def _stressed_loosely(term: Term, text: nodes.Text) -> Span | None:
    """Such as *evicted* for "eviction", or *torn* for "torn file"."""
    words = _stems(text) if _is_stressed(text) else ""
    return (0, len(text)) if len(words) > 2 and _stems(term.names[0]).startswith(words) else None


def _mentioned(term: Term, text: nodes.Text) -> Span | None:
    names = (name for name in term.written_names if name.isascii() or len(name) > 1)
    found = _any_of(names, re.I).search(text)
    return found.span() if found else None


def _is_stressed(text: nodes.Text) -> bool:
    return isinstance(text.parent, nodes.emphasis | nodes.strong)


def _stems(words: str) -> str:
    return " ".join(map(stem, re.findall(r"\w+", words)))


def _any_of(names: Iterable[str], flags: int = 0) -> re.Pattern[str]:
    longest_first = sorted(names, key=len, reverse=True)
    choices = (r"\s+".join(map(re.escape, name.split())) for name in longest_first)
    return re.compile(rf"{START}({'|'.join(choices)})(?:e?s)?{END}", flags | re.ASCII)


def _gloss(term: Term, day: Day) -> nodes.inline:
    """The page shows this to a reader who has followed a link to it."""
    words = *_both_names(term), nodes.Text(colon() + term.meanings[day])
    return nodes.inline("", "", *words, ids=[term.anchor], classes=["gloss"])


def _both_names(term: Term) -> list[nodes.Node]:
    chinese = nodes.inline("", term.chinese, classes=["language-zh-Hans"])
    return [nodes.Text(term.english + BETWEEN), chinese]


def setup(app: Any) -> None:
    app.connect("doctree-read", tie, priority=600)  # after the days have become links
