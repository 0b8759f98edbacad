"""Read a chapter as sections of prose and code, with the English beside what is shown."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from nbformat import NotebookNode

from tools.book.slides.passages import Passage
from tools.book.slides.slide import Slide
from tools.book.slides.text import blocks, plain

EXERCISES, YOU_WRITE = "Exercise", "You write"
LEAD_IN = re.compile(r"<p><strong>[^<]*\.</strong>")  # such as "**On paper.**"


@dataclass
class Item:
    """A block of prose, or a code cell."""

    cell: NotebookNode  # as it is shown
    tags: list[str]
    passage: Passage | None = None
    is_task: bool = False  # it is an exercise, or sets one
    slides: list[Slide] = field(default_factory=list)

    @property
    def paragraph(self) -> Passage | None:
        is_prose = self.passage and self.passage.kind == "paragraph" and not self.is_task
        return self.passage if is_prose else None


@dataclass
class Section:
    heading: Passage
    items: list[Item] = field(default_factory=list)

    @property
    def name(self) -> str:
        """In English."""
        return plain(self.heading.english.inside)


def sections_of(english: NotebookNode, shown: NotebookNode) -> list[Section]:
    """The first is the opening, whose heading is the chapter's title."""
    sections: list[Section] = []
    for item in _items(english, shown):
        if item.passage and item.passage.kind in ("h1", "h2"):
            sections.append(Section(item.passage))
        else:
            sections[-1].items.append(item)
    return sections


def _items(english: NotebookNode, shown: NotebookNode) -> Iterator[Item]:
    cells, is_task = {cell.id: cell for cell in shown.cells}, False
    every_tags: list[list[str]] = [cell.metadata.get("tags", []) for cell in english.cells]
    following = [*every_tags[1:], []]
    for original, tags, next_tags in zip(english.cells, every_tags, following, strict=True):
        cell = cells[original.id]
        if cell.cell_type == "code":
            yield Item(cell, tags, is_task="exercise" in tags)
            is_task &= "exercise" not in tags
            continue
        for pair in zip(blocks(original.source), blocks(cell.source), strict=True):
            block = pair[0]
            if block.kind in ("h2", "h3"):
                is_task = block.inside.startswith((YOU_WRITE, EXERCISES))
            if block.kind == "h3" or LEAD_IN.match(block.html):
                is_task |= "exercise" in next_tags
            yield Item(cell, tags, Passage(*pair), is_task)
