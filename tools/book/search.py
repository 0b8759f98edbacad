"""Index the built site with Pagefind, in the place of Sphinx's own search."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from html import escape
from pathlib import Path
from typing import Any

from kestrel.course.language.speaking import translate
from tools.book.glossary import GLOSSARY
from tools.book.node import run_node
from tools.book.places import day_of, page_of
from tools.book.reference import REFERENCE, sections
from tools.book.terms import BETWEEN, read_terms

FOLDER = "_static/pagefind"
# doctools.js takes the key "/" even from an editor, and sphinx_highlight.js writes into figures.
SPHINX_SCRIPTS = (
    *("doctools.js", "sphinx_highlight.js", "searchtools.js", "language_data.js"),
    "translations.js",
)
ARTICLE = re.compile(r'<article class="bd-article">.*</article>', re.S)
# Sphinx gives the anchor to a section, and Pagefind looks for it on the heading.
HEADING = re.compile(r'<section [^>]*?(id="[^"]*")[^>]*>\s*(?:<span [^>]*></span>)*<(h[2-6])>')
CODE = '<pre data-pagefind-weight="0.3">'  # a word counts for more in prose, which explains it


@dataclass(frozen=True)
class Record:
    """As `web/src/search-index.ts` reads it."""

    kind: str  # "term", "page" or "api"
    url: str  # from the site's root
    title: str
    names: list[str]  # a query that is one of these lists the record first
    html: str  # the words to search
    summary: str = ""  # shown in the place of an excerpt


def terms(app: Any) -> Iterator[Record]:
    """A term leads to each day that teaches it, or to the glossary if that day is left out."""
    if GLOSSARY not in app.env.found_docs:
        return
    for term in read_terms(Path(app.env.doc2path(GLOSSARY)).read_text("utf-8")).values():
        names = [term.english, *term.names, term.chinese, *term.chinese_names]
        words = " ".join(dict.fromkeys([*term.names, *term.chinese_names]))
        title = term.english + BETWEEN + term.chinese
        for day, meaning in term.meanings.items():
            page = page_of(day) if page_of(day) in app.env.found_docs else GLOSSARY
            yield Record("term", f"{page}.html#{term.anchor}", title, names, escape(words), meaning)


def pages(app: Any) -> Iterator[Record]:
    for page in sorted(app.env.found_docs):
        [article] = ARTICLE.findall(Path(app.outdir, f"{page}.html").read_text("utf-8"))
        if page in (GLOSSARY, REFERENCE):  # their entries are records of their own
            article = article.partition("<h2>")[0]
        html = HEADING.sub(r"<section><\2 \1>", article).replace("<pre>", CODE)
        title, day = app.env.titles[page].astext(), day_of(page)
        names = [day.name, day.title] if day else []
        names = [title, *names, *map(translate, names)]
        yield Record("page", f"{page}.html", title, names, html)


def entries(app: Any) -> Iterator[Record]:
    if REFERENCE not in app.env.found_docs:
        return
    for anchor, entry in (anchored for section in sections() for anchored in section.entries):
        if anchor.endswith(entry.name):  # and not a module that a later day names again
            url, summary = f"{REFERENCE}.html#{anchor}", entry.sentence.replace("`", "")
            yield Record("api", url, entry.name, [entry.name, anchor], escape(entry.name), summary)


def publish(app: Any, error: Exception | None) -> None:
    if error:
        return
    for name in SPHINX_SCRIPTS:
        Path(app.outdir, "_static", name).unlink(missing_ok=True)
    shutil.rmtree(folder := Path(app.outdir, FOLDER), ignore_errors=True)
    records = [asdict(record) for source in (terms, pages, entries) for record in source(app)]
    run_node("search-index", folder=str(folder), records=records)


def stop_sphinx_index(app: Any) -> None:
    app.builder.search = False


def drop_sphinx_scripts(app: Any, page: str, template: str, context: Any, tree: Any) -> None:
    context["script_files"] = [
        script
        for script in context["script_files"]
        if Path(script.filename).name not in SPHINX_SCRIPTS
    ]


def search_page(app: Any) -> list[tuple[str, dict[str, str], str]]:
    return [("search", {}, "search.html")]


def setup(app: Any) -> None:
    app.add_css_file("search.css")
    app.connect("builder-inited", stop_sphinx_index)
    app.connect("html-page-context", drop_sphinx_scripts)
    app.connect("html-collect-pages", search_page)
    app.connect("build-finished", publish)
