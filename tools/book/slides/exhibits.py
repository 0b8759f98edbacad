"""Make slides of what a code cell shows: figures, steppers, sliders, tables, code and results."""

import ast
import json
import re
from collections.abc import Iterator
from html import escape
from math import ceil

from nbformat import NotebookNode
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from kestrel.course.language.speaking import translate
from tools.book.frames import FRAMES
from tools.book.slides.slide import Slide
from tools.book.slides.text import plain

SVG = re.compile(r"<svg .*?</svg>", re.S)
STEP = re.compile(r'(<svg .*?</svg>)<p class="caption"><b>.*?</b>(.*?)</p>', re.S)
TABLE = re.compile(r"<table.*</table>", re.S)
ROW = re.compile(r"<tr.*?</tr>", re.S)
LISTING = re.compile(r"^````python\n(.*?)\n````$", re.S | re.M)
STATUS = re.compile(r"Running Kestrel's |Your parts: ")  # whose code runs, which is for a reader
SHAPE = re.compile(r'viewBox="0 0 ([\d.]+) ([\d.]+)"')
DOCSTRING = re.compile(r'^( *"""[^\n]*(?<!"))\n\n.*?"""', re.S | re.M)  # of several paragraphs
LINES, PICTURE_WIDTH, WORDS_A_LINE = 15, 25, 14  # a slide's height and a picture's width, in lines
MOST_ROWS, MOST_PRINTED, MOST_COLUMNS, TABLE_COLUMNS = 20, 16, 84, 64
SECONDS_A_FIGURE, SECONDS_A_STEP, SECONDS_WITH_SLIDERS, SECONDS_A_LINE = 30, 10, 90, 5

Line = tuple[str, str]  # as text, and as HTML


def exhibits(cell: NotebookNode) -> list[Slide]:
    """What a cell prints gets a slide only if the cell shows nothing else but code."""
    data = [output.data for output in cell.outputs if "data" in output]
    code = list(_code_slides([*_definitions(cell), *(x for each in data for x in _listings(each))]))
    pictures = [slide for each in data if (slide := _picture(each))]
    printed = "".join(output.text for output in cell.outputs if output.get("name") == "stdout")
    return code + (pictures or _printed(printed))


def _picture(data: NotebookNode) -> Slide | None:
    html = data.get("text/html", "")
    if FRAMES in data:
        return _sliders(data[FRAMES])
    if "<details" in html:
        return None
    if steps := STEP.findall(html):
        return _stepper(steps)
    if figure := SVG.search(html):
        return Slide("figure", figure[0], SECONDS_A_FIGURE, room=_room(figure[0], 0))
    if table := TABLE.search(html):
        return table_slide(table[0], table[0])
    return None


def table_slide(html: str, english: str) -> Slide:
    rows = sum(ceil(len(plain(row)) / TABLE_COLUMNS) for row in ROW.findall(english))
    return Slide(
        "table", f'<div style="--rows:{rows}">{html}</div>', SECONDS_A_LINE * rows, rows=rows
    )


def _stepper(steps: list[tuple[str, str]]) -> Slide:
    """Each frame after the first is a fragment, so whatever turns a slide takes a step.

    Paper gets the last of the frames that have the most in them.
    """
    fullest = max(reversed(range(len(steps))), key=lambda at: steps[at][0].count("<"))
    frames = ""
    for at, (picture, caption) in enumerate(steps):
        classes = "step" + " fragment" * (at > 0) + " on-paper" * (at == fullest)
        count = translate(f"{at + 1} of {len(steps)}")
        frames += (
            f'<div class="{classes}">{picture}<p class="caption"><b>{count}</b> {caption}</p></div>'
        )
    return Slide("steps", frames, SECONDS_A_STEP * len(steps), room=_room(steps[0][0], 3))


def _sliders(knobs: NotebookNode) -> Slide:
    """Every frame is in the deck, because a page that is opened as a file can fetch nothing."""
    first = 0
    for slider in knobs["sliders"]:
        first = first * len(slider["labels"]) + slider["at"]
    sliders = escape(json.dumps(knobs["sliders"]))
    frames = "".join(f"<template>{frame}</template>" for frame in knobs["frames"])
    body = (
        f'<div class="knobs" data-prevent-swipe data-sliders="{sliders}">'
        f'<div class="frame">{knobs["frames"][first]}</div>{frames}</div>'
    )
    room = min(_room(frame, len(knobs["sliders"])) for frame in knobs["frames"])
    return Slide("sliders", body, SECONDS_WITH_SLIDERS, room=room)


def _room(picture: str, lines_taken: int) -> int:
    """The words that fit with a picture, which they may shrink only a little."""
    [(width, height), *_] = SHAPE.findall(picture)
    return WORDS_A_LINE * int(LINES - lines_taken - PICTURE_WIDTH * float(height) / float(width))


def _definitions(cell: NotebookNode) -> Iterator[str]:
    """The cell's own functions and classes that its metadata names."""
    if names := cell.metadata.get("slide_code"):
        lines = cell.source.splitlines()
        kinds = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef
        found = {node.name: node for node in ast.parse(cell.source).body if isinstance(node, kinds)}
        for node in (found[name] for name in names):
            first = min(each.lineno for each in (node, *node.decorator_list))
            yield "\n".join(lines[first - 1 : node.end_lineno])


def _listings(data: NotebookNode) -> list[str]:
    text = data.get("text/markdown", "")
    return [] if "<details" in text else LISTING.findall(text)


def _code_slides(listings: list[str]) -> Iterator[Slide]:
    """Short listings share a slide, and a long one is cut into even pieces, at blank lines."""
    pages: list[list[Line]] = []
    for listing in (DOCSTRING.sub(r'\1"""', each) for each in listings):
        html = highlight(listing, PythonLexer(), HtmlFormatter(nowrap=True))
        lines = list(zip(listing.splitlines(), html.splitlines(), strict=True))
        if pages and _rows(pages[-1] + lines) < MOST_ROWS:
            pages[-1] += [("", ""), *lines]
            continue
        while (pieces := ceil(_rows(lines) / MOST_ROWS)) > 1:
            even = len(lines) // pieces
            blanks = (at for at, (text, _) in enumerate(lines) if not text and abs(at - even) < 6)
            cut = next((at for at in blanks if _rows(lines[:at]) <= MOST_ROWS), even)
            pages.append(lines[:cut])
            lines = lines[cut + (not lines[cut][0]) :]
        pages.append(lines)
    return (_preformatted("code", lines) for lines in pages)


def _printed(text: str) -> list[Slide]:
    lines = [(line, escape(line)) for line in text.rstrip().splitlines() if not STATUS.match(line)]
    return [_preformatted("printed", lines)] if 0 < _rows(lines) <= MOST_PRINTED else []


def _rows(lines: list[Line]) -> int:
    """A long line wraps, so that the type need not be small."""
    return sum(ceil(len(text) / MOST_COLUMNS) or 1 for text, _ in lines)


def _preformatted(kind: str, lines: list[Line]) -> Slide:
    """The style sheet chooses the size of the type from the rows and the columns."""
    rows, columns = _rows(lines), min(max(len(text) for text, _ in lines), MOST_COLUMNS)
    html = "".join(
        f'<span style="--indent:{len(text) - len(text.lstrip())}">{html}\n</span>'
        for text, html in lines
    )
    body = f'<pre style="--rows:{rows};--columns:{columns}">{html}</pre>'
    return Slide(kind, body, SECONDS_A_LINE * len(lines), rows=rows, room=40 * (rows <= 14))
