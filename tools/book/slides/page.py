"""Write a deck as one HTML file, which holds its script, its style sheet and every picture."""

import re
import subprocess
from functools import cache
from html import unescape
from itertools import accumulate
from math import ceil

from pygments.formatters import HtmlFormatter

from kestrel.course.language.speaking import translate
from kestrel.course.manifest import Day
from tools.book.maths import WIDE, drawn
from tools.book.node import ESBUILD
from tools.book.places import WEB, page_of
from tools.book.slides.slide import Slide
from tools.book.slides.text import plain

FORMULA = re.compile(r'<(span|div) class="math (?:inline|block)">(.*?)</\1>', re.S)
ID = re.compile(r'(?<= id=")|(?<=href="#)|(?<=url\(#)')
PICTURE = re.compile(r"<svg .*?</svg>", re.S)
ZIP = "kestrel-slides.zip"


def file_of(day: Day) -> str:
    return f"day{day.number:02}.html"


def title_of(slides: list[Slide]) -> str:
    return re.sub(r"</?h1>", "", slides[0].body)


def minutes_of(slides: list[Slide], is_further: bool = False) -> int:
    return ceil(sum(slide.time for slide in slides if slide.is_further == is_further) / 60)


def deck(slides: list[Slide], language: str) -> str:
    ends = list(accumulate(slide.time for slide in slides))
    total = sum(slide.time for slide in slides if not slide.is_further)
    sections = "\n".join(_section(*each, total) for each in zip(slides, ends, strict=True))
    body = f'<main class="reveal"><div class="slides">{_with_own_ids(sections)}</div></main>'
    body = FORMULA.sub(_formula, body) + f"<script>{_script()}</script>"
    return _document(plain(title_of(slides)), body, language)


def index(decks: dict[Day, list[Slide]], language: str) -> str:
    heads = (
        translate("Slides"),
        translate("Minutes"),
        translate("Going further"),
        translate("To take away"),
        translate("To read"),
    )
    rows = "".join(
        f'<tr><td><a href="{file_of(day)}">{title_of(slides)}</a></td>'
        f"<td>{minutes_of(slides)}</td><td>{minutes_of(slides, is_further=True) or ''}</td>"
        f'<td><a href="{file_of(day)}" download>{translate("Download")}</a></td>'
        f'<td><a href="../{page_of(day)}.html">{translate("Chapter")}</a></td></tr>'
        for day, slides in decks.items()
    )
    title = translate("Slides for lectures")
    about = translate("Each deck is one file. It opens in a browser with no network and no server.")
    body = (
        f'<main class="index"><h1>{title}</h1><p>{about} '
        f'<a href="{ZIP}" download>{translate("Download them all.")}</a></p><p>{_keys()}</p>'
        f"<table><tr>{''.join(f'<th>{head}</th>' for head in heads)}</tr>{rows}</table></main>"
    )
    return _document(title, body, language)


def _keys() -> str:
    return translate(
        "Press Space to go on, S for the speaker's notes, F for full screen, and ? for help."
    )


def _section(slide: Slide, end: int, total: int) -> str:
    timing = f"Take {_clock(slide.time)}. Move on at {_clock(end)} of {_clock(total)}."
    if slide.is_further:
        extra = "This slide is extra, and is not counted in the lecture's time."
        timing = f"Take {_clock(slide.time)}. {extra}"
    notes = "".join(slide.notes)
    below = _keys() if slide.kind == "title" else slide.below
    return (
        f'<section class="{slide.kind}{" further" * slide.is_further}" data-timing="{slide.time}">'
        + (slide.heading and f"<h2>{slide.heading}</h2>")
        + '<div class="content">'
        + (slide.above and f'<div class="above">{slide.above}</div>')
        + f'<div class="body">{slide.body}</div>'
        + (below and f'<p class="below">{below}</p>')
        + f'</div><aside class="notes"><p><b>{translate(timing)}</b></p>{notes}</aside></section>'
    )


def _clock(seconds: int) -> str:
    return f"{seconds // 60}:{seconds % 60:02}"


def _with_own_ids(html: str) -> str:
    """Two charts can have the same ids, and one on a hidden slide would not clip the other."""
    return PICTURE.sub(lambda found: ID.sub(f"p{found.start():x}-", found[0]), html)


def _formula(found: re.Match[str]) -> str:
    tag, tex = found[1], unescape(found[2])
    svg, mathml = drawn(tex.strip(), tag == "div", WIDE)
    spoken = f'<span style="position:absolute;clip-path:inset(50%);left:0;top:0">{mathml}</span>'
    return f'<{tag} class="math">{svg}{spoken}</{tag}>'


def _document(title: str, body: str, language: str) -> str:
    return (
        f'<!doctype html>\n<html lang="{language.replace("_", "-")}"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,"><title>{title}</title>'
        f"<style>{_style()}</style></head><body>{body}</body></html>\n"
    )


@cache
def _script() -> str:
    """A browser would take "<!--", which the speaker's view has, as the start of a comment."""
    licence = (WEB / "node_modules/reveal.js/LICENSE").read_text("utf-8")
    script = _bundled("src/slides.ts", "--format=iife", "--target=es2022")
    return f"/* reveal.js\n{licence}*/\n" + script.replace("<!--", r"\x3c!--")


@cache
def _style() -> str:
    colours = HtmlFormatter(style="a11y-high-contrast-light").get_token_style_defs("pre")
    return _bundled("src/slides.css") + "".join(colours)


def _bundled(*arguments: str) -> str:
    command = [str(ESBUILD), *arguments, "--bundle", "--minify", "--log-level=warning"]
    return subprocess.check_output(command, cwd=WEB, encoding="utf-8")
