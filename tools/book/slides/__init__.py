"""Publish a deck of slides for each chapter, made from the chapter and its kept run."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from docutils import nodes
from nbformat import NotebookNode

from kestrel.course.language.markdown import translate_markdown
from kestrel.course.language.notebooks import translate_cells
from kestrel.course.language.speaking import catalogue_of, speaking, translate
from kestrel.course.manifest import DAYS, Day
from tools.book.frames import FRAMES
from tools.book.places import day_of, page_of
from tools.book.runs import executed
from tools.book.sliders import translate_frames
from tools.book.slides.outline import outline
from tools.book.slides.page import ZIP, deck, file_of, index

FOLDER = "slides"


def in_this_language(day: Day) -> NotebookNode:
    notebook = executed(day)
    with speaking(catalogue=catalogue_of(day.number)):
        translate_cells(notebook)
        translate_lecture(notebook.metadata["lecture"])
        for cell in notebook.cells:
            for data in (each.get("data", {}) for each in cell.get("outputs", [])):
                if FRAMES in data:
                    translate_frames(data[FRAMES])
    return notebook


def translate_lecture(lecture: NotebookNode) -> None:
    lecture.answer = translate_markdown(lecture.answer)
    for key in "objectives", "options":
        lecture[key] = list(map(translate_markdown, lecture[key]))


def write_decks(days: Iterable[Day], folder: Path, language: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    decks = {}
    with ZipFile(folder / ZIP, "w", ZIP_DEFLATED, compresslevel=3) as everything:
        for day in days:
            decks[day] = outline(day, executed(day), in_this_language(day))
            (path := folder / file_of(day)).write_text(deck(decks[day], language), "utf-8")
            everything.write(path, f"{Path(ZIP).stem}/{path.name}")
    (folder / "index.html").write_text(index(decks, language), "utf-8")


def publish(app: Any, error: Exception | None) -> None:
    if error is None:
        days = [day for day in DAYS.values() if page_of(day) in app.env.found_docs]
        write_decks(days, Path(app.outdir, FOLDER), app.config.language)


def link_to_deck(app: Any, page: nodes.document) -> None:
    """At the end of the line that gives the chapter's time."""
    if day := day_of(app.env.docname):
        line = next(raw for raw in page.findall(nodes.raw) if 'class="minutes"' in raw.astext())
        link = f'<a href="../{FOLDER}/{file_of(day)}">{translate("Slides for a lecture.")}</a>'
        line[:] = [nodes.Text(line.astext().replace("</p>", f" {link}</p>"))]


def setup(app: Any) -> None:
    app.connect("doctree-read", link_to_deck)
    app.connect("build-finished", publish)
