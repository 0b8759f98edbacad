"""Publish each chapter with its outputs, for the download button and for Colab."""

import base64
import re
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from kestrel.course.language.notebooks import translate_for_reader
from kestrel.course.language.speaking import catalogue_of, speaking
from kestrel.course.manifest import DAYS, Day
from tools.book.frames import FRAMES
from tools.book.places import page_of
from tools.book.plotted import PLOTTED
from tools.book.results import RESULTS
from tools.book.runs import executed

FIGURE = re.compile(r'<svg [^>]*viewBox="([^"]*)"[^>]* aria-label="([^"]*)"[^>]*>(.*?)</svg>', re.S)
NOTE = (
    "*The outputs in this copy came from the machine that built the book. Run all the cells to get "
    "your own, with working sliders and steppers. If a figure is ever missing, run its cell again.*"
)


def as_image(figure: re.Match[str]) -> str:
    """Jupyter removes inline SVG from a notebook that it does not trust, but it shows an image.

    An image cannot take the page's text colour, so it brings its own white paper.
    """
    box, alt, body = figure.groups()
    document = (
        '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
        f'viewBox="{box}" width="720" style="background:white">{body}</svg>'
    )
    data = base64.b64encode(document.encode()).decode()
    return f'<img src="data:image/svg+xml;base64,{data}" alt="{alt}" style="max-width:100%">'


def for_download(day: Day) -> NotebookNode:
    notebook = executed(day)
    notebook.cells.insert(1, nbformat.v4.new_markdown_cell(NOTE, id="about-these-outputs"))
    with speaking(catalogue=catalogue_of(day.number)):
        translate_for_reader(notebook)
    notebook = nbformat.from_dict(notebook)
    for cell in notebook.cells:
        cell.metadata.pop(RESULTS, None)
        for output in (each for each in cell.get("outputs", []) if "data" in each):
            output.get("metadata", {}).pop(PLOTTED, None)
            (data := output.data).pop(FRAMES, None)
            if "text/html" in data:
                data["text/html"] = FIGURE.sub(as_image, data["text/html"])
    return notebook


def publish(app: Any, error: Exception | None) -> None:
    """The theme's button points into `_sources`, and Colab's beside the page."""
    if error:
        return
    for day in DAYS.values():
        text = nbformat.writes(for_download(day))
        for folder in (Path(app.outdir, "_sources"), Path(app.outdir)):
            (folder / f"{page_of(day)}.ipynb").write_text(text, "utf-8")


def setup(app: Any) -> None:
    app.connect("build-finished", publish)
