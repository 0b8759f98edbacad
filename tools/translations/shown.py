"""List what stays English in the Chinese figures of the chapters' last run.

A model's words and a product's name belong here. Anything else is text that no message matches.
"""

import re
import sys
from collections.abc import Iterator

from kestrel.course.language.labels import labels_in, translate_lines
from kestrel.course.language.markup import reword_html
from kestrel.course.language.phrasebook import english_in
from kestrel.course.language.speaking import catalogue_of, phrasebook, speaking, translate
from kestrel.course.manifest import DAYS, Day
from tools.book.frames import FRAMES
from tools.book.runs import executed


def figures_of(day: Day) -> Iterator[str]:
    for cell in executed(day).cells:
        for data in (output.get("data", {}) for output in cell.get("outputs", [])):
            yield from data[FRAMES]["frames"] if FRAMES in data else [data.get("text/html", "")]


def texts_in(html: str) -> list[tuple[str, str]]:
    """Each in English, and as it is shown."""
    found = []

    def note(text: str) -> str:
        found.append((text.strip(), translate(text).strip()))
        return text

    def note_labels(svg: str) -> str:
        for lines in ([line.words for line in label] for label in labels_in(svg)):
            found.append(("\n".join(lines), "\n".join(translate_lines(lines))))
        return svg

    reword_html(html, note, note_labels)
    return found


def left_in_english(day: Day) -> list[str]:
    """One of each kind. A word that a translator kept, such as "softmax", does not count."""
    left = {}
    with speaking("zh", catalogue_of(day.number)):
        chinese = (x for english, x in phrasebook().messages.items() if x != english)
        kept = {word for each in chinese for word in english_in(re.sub("（[ -~]*）", "", each))}
        for html in figures_of(day):
            for _, shown in texts_in(html):
                if {word for word in english_in(shown) if len(word) > 2} - kept:
                    left[re.sub(r"[\d.,]+", "", shown)] = shown
    return list(left.values())


if __name__ == "__main__":
    for number in list(map(int, sys.argv[1:])) or DAYS:
        for shown in left_in_english(DAYS[number]):
            print(f"{catalogue_of(number)}: {shown!r}")
