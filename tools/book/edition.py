"""Build the book in another language, from the same sources and the same run of the chapters.

Run `python -m tools.book.edition zh` after the English build. It writes `_build/html/zh/`.
"""

import sys
from typing import Any

import nbformat
from docutils import nodes
from jupyter_book.sphinx import build_sphinx
from sphinx import addnodes

from kestrel.course.language.markdown import NOT_YET, translate_markdown, translate_passage
from kestrel.course.language.notebooks import translate_cells
from kestrel.course.language.phrasebook import Phrasebook
from kestrel.course.language.speaking import (
    LANGUAGES,
    SHARED,
    VOICE,
    catalogue_of,
    is_english,
    speak,
    translate,
)
from tools.book.places import BUILD, ROOT, day_of
from tools.translations.files import untranslated
from tools.translations.shown import texts_in

IN_ENGLISH = "This page is part of the reference manual, which is in English."
OLD_FIGURE = "Part of this figure is not yet translated."


def catalogue_for(page: str) -> str | None:
    """None for the reference manual."""
    if day := day_of(page):
        return catalogue_of(day.number)
    return page.replace("/", "-") if page.startswith("book/") and page != "book/reference" else None


def choose_language(app: Any, config: Any) -> None:
    speak(config.language or "en")
    theme = config.html_theme_options
    theme["extra_footer"] = translate(theme["extra_footer"])
    theme["logo"]["alt_text"] = translate(theme["logo"]["alt_text"])


def turn_to_page(app: Any, page: str, source: list[str]) -> None:
    VOICE.catalogue = catalogue_for(page) or "kit"


def translate_page(app: Any, page: str, source: list[str]) -> None:
    """Headings wait until they have their ids, so that a place has one address in each edition."""
    if is_english():
        return
    if day_of(page):
        mark_old_figures(notebook := nbformat.reads(source[0], as_version=4))
        translate_cells(notebook, skip="heading")
        source[0] = nbformat.writes(notebook)
    elif catalogue_for(page):
        source[0] = translate_markdown(source[0], skip="heading")
    else:
        title, rest = source[0].split("\n", 1)
        source[0] = f'{title}\n\n<p class="aside">{translate(IN_ENGLISH)}</p>\n{rest}'


def mark_old_figures(notebook: nbformat.NotebookNode) -> None:
    """Those that show a message whose translation is missing."""
    lacking = {
        english: "缺" for name in (*SHARED, VOICE.catalogue) for english in untranslated(name)
    }
    book = Phrasebook(lacking)
    for cell in notebook.cells if lacking else ():
        for data in (output.get("data", {}) for output in cell.get("outputs", [])):
            if any(book.translate(x) != x for x, _ in texts_in(data.get("text/html", ""))):
                data["text/html"] += f'<p class="aside untranslated-figure">{OLD_FIGURE}</p>'


def translate_headings(app: Any, page: nodes.document) -> None:
    if is_english():
        return
    for contents in page.findall(addnodes.toctree):
        contents["caption"] = contents["caption"] and translate(contents["caption"])
        contents["entries"] = [(x and translate(x), name) for x, name in contents["entries"]]
    if not catalogue_for(app.env.docname):
        page.next_node(nodes.section)["classes"].append("in-english")
        return
    for title in page.findall(nodes.title):
        english = title.rawsource or title.astext()
        pieces = (translate_passage(english) or f"{english} {translate(NOT_YET)}").split("`")
        title[:] = [nodes.literal("", x) if i % 2 else nodes.Text(x) for i, x in enumerate(pieces)]


def setup(app: Any) -> None:
    app.connect("config-inited", choose_language)
    app.connect("source-read", turn_to_page, priority=100)
    app.connect("source-read", translate_page, priority=900)
    app.connect("doctree-read", translate_headings, priority=400)  # before Sphinx collects them


def build(language: str) -> Any:
    """As `jupyter-book build` does, which cannot be told a language."""
    settings = {"external_toc_path": str(ROOT / "_toc.yml"), "latex_individualpages": False}
    return build_sphinx(
        ROOT,
        BUILD / "html" / language,
        doctreedir=BUILD / f".doctrees-{language}",
        path_config=str(ROOT / "_config.yml"),
        confoverrides=settings | {"language": LANGUAGES[language].replace("-", "_")},
        noconfig=True,
        freshenv=True,
        warningiserror=True,
        keep_going=True,
    )


if __name__ == "__main__":
    sys.exit(build(sys.argv[1]))
