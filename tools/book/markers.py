"""Fill in what follows from the package. A page asks with a line such as `<!-- days -->`."""

import re
from collections.abc import Collection
from html import escape
from itertools import groupby
from typing import Any

from kestrel.course.figures.front import six_scales
from kestrel.course.language.speaking import is_english
from kestrel.course.manifest import DAYS, PARTS
from tools.address import setting
from tools.book.places import ROOT, page_of
from tools.book.source import how_to_get, how_to_install


def day_map(pages: Collection[str]) -> str:
    """A card for each day that `_toc.yml` lists."""
    days = [day for day in DAYS.values() if page_of(day) in pages]
    html = ""
    for part, group in groupby(days, lambda day: day.part):
        cards = "".join(
            f'<a href="../{page_of(day)}.html"><b>{day.number}'
            f"</b><span>{escape(day.title)}</span></a>"
            for day in group
        )
        opener = f"part{list(PARTS.values()).index(part) + 1}"
        title = f'<a href="{opener}.html">{part}</a>' if f"book/{opener}" in pages else part
        html += f'<div class="part">{title}</div><div class="days">{cards}</div>'
    return f'<div class="day-map">{html}</div>'


def ways_to_start(pages: Collection[str]) -> str:
    first = next(day for day in DAYS.values() if page_of(day) in pages)
    links = {
        f"../{page_of(first)}": f"Start with day {first.number}",
        "setup": "Set up",
        "routes": "Take a shorter route",
    }
    buttons = (f'<a class="start" href="{page}.html">{text}</a>' for page, text in links.items())
    return f"<p>{''.join(buttons)}</p>"


def about_the_translation(pages: Collection[str]) -> str:
    """Only a translated edition has it."""
    if is_english():
        return ""
    url = setting(ROOT)[0]
    where = f"[the book's repository]({url})" if url else "whoever hosts this copy of the book"
    return (
        "**This edition was translated by a language model.** No human translator has checked it, "
        "so where the two editions differ, trust the English. To send a correction, give the "
        f"page, the sentence and a better wording to {where}. "
        "[The Chinese edition](../docs/translation.md) says how to change it yourself."
    )


FILLERS = {
    "translation": about_the_translation,
    "start": ways_to_start,
    "days": day_map,
    "scales": lambda pages: six_scales()._repr_html_(),
    "install": lambda pages: how_to_install(ROOT),
    "source": lambda pages: how_to_get(ROOT),
}


def fill_in(app: Any, name: str, source: list[str]) -> None:
    marker = re.compile(rf"^<!-- ({'|'.join(FILLERS)}) -->$", re.M)
    source[0] = marker.sub(lambda found: FILLERS[found[1]](app.env.found_docs), source[0])


def setup(app: Any) -> None:
    app.connect("source-read", fill_in)
