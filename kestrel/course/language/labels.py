"""Translate a drawing's labels where they stand. A label of several lines is read as one."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape, unescape

from kestrel.course.language.speaking import phrasebook

TEXT = re.compile(r"<g\b([^>]*)>|</g>|<text\b([^>]*)>([^<]*)</text>")
PLACE = re.compile(r' x="(-?[\d.]+)" y="(-?[\d.]+)"|translate\((-?[\d.]+) (-?[\d.]+)\)')
LEADING = 22  # the furthest that a label's next line is below it


@dataclass
class Line:
    words: str
    start: int  # of its words, in the SVG
    end: int
    x: str  # matplotlib places each line of a label by itself, so there this is empty
    y: float  # which grows from one line to the next

    def leads_to(self, other: "Line", svg: str) -> bool:
        is_next = svg.count("<", self.end, other.start) == 2
        return is_next and self.x == other.x and 0 < other.y - self.y <= LEADING


def translate_labels(svg: str) -> str:
    done, at = [], 0
    for label in labels_in(svg):
        said = translate_lines([line.words for line in label])
        for line, words in zip(label, said, strict=True):
            if words != line.words:
                done += [svg[at : line.start], escape(words)]
                at = line.end
    return "".join([*done, svg[at:]])


def labels_in(svg: str) -> list[list[Line]]:
    labels: list[list[Line]] = []
    for line in _lines(svg):
        if labels and labels[-1][-1].leads_to(line, svg):
            labels[-1].append(line)
        else:
            labels.append([line])
    return labels


def _lines(svg: str) -> Iterator[Line]:
    """One word in a monospaced font is a name, or a model's token."""
    groups: list[str] = []
    for found in TEXT.finditer(svg):
        if found[0] == "</g>":
            groups.pop()
        elif found[1] is not None:
            groups += [] if found[1].endswith("/") else [found[1]]
        elif "monospace" in "".join([*groups, found[2]]) and len(found[3].split()) == 1:
            continue
        elif place := PLACE.search(found[2]):
            is_upright = "rotate(-90)" in found[2]
            y = float(place[2] or place[3 if is_upright else 4])
            yield Line(unescape(found[3]), *found.span(3), place[1] or "", y)


def translate_lines(lines: Sequence[str]) -> list[str]:
    """As many lines again. The code either wrote the line ends, or wrapped one long text."""
    written, wrapped = (phrasebook().read(gap.join(lines)) for gap in ("\n", " "))
    said = written.text.split("\n")
    if wrapped.cost + 0.5 < written.cost:
        said = _wrap(wrapped.text, max(map(len, lines)))
    said += [""] * len(lines)
    return [*said[: len(lines) - 1], "".join(said[len(lines) - 1 :])]


def _wrap(text: str, letters: int) -> list[str]:
    """A Chinese character is as wide as two letters. No line starts with a stop."""
    lines = [""]
    for piece in re.findall(r"[（“]?(?:[!-~]+|.)[，。；：？！、）” ]*", text):
        if sum(1 if x.isascii() else 2 for x in lines[-1] + piece) > letters:
            lines.append("")
        lines[-1] += piece
    return [line.strip() for line in lines if line]
