"""Give the templates the way to each edition, and the theme's words in this edition's language."""

import re
from typing import Any

from sphinx.locale import get_translation

from kestrel.course.language.speaking import LANGUAGES, VOICE, is_english, speaking, translate
from tools.book.places import home

NAMES = {"en": "English", "zh": "中文"}  # each in its own language
# What the theme leaves in English, or translates badly.
WORDS = (
    *("Book", "Main", "Page", "Color mode", "System Settings", "Search...", "Print to PDF"),
    *("Toggle primary sidebar", "Toggle secondary sidebar", "Open the book"),
    "Link to this heading",
    "Search needs JavaScript, and a page that comes from a web server.",
)
SPOKEN = re.compile(r'((?:title|aria-label|placeholder)=")([^"]*)')


def editions(page: str) -> list[dict[str, Any]]:
    """The addresses are relative, so the site works under any path."""
    to_home = "../" * page.count("/") + home()
    return [
        {
            "name": NAMES[language],
            "tag": tag,
            "href": f"{to_home}{'' if language == 'en' else f'{language}/'}{page}.html",
            "is_this": language == VOICE.language,
        }
        for language, tag in LANGUAGES.items()
    ]


def add_to_context(app: Any, page: str, template: str, context: Any, tree: Any) -> None:
    gettext, ours = app.builder.templates.environment.globals["gettext"], {}
    if not is_english():
        with speaking(catalogue="page"):
            ours = {words: translate(words) for words in WORDS}
        ours |= {way: gettext(f"{way} page") for way in ("previous", "next")}
        ours |= {str(get_translation("booktheme")(words)): ours[words] for words in WORDS}
    context["editions"] = editions(page)
    context["_"] = lambda words, **values: ours.get(words) or gettext(words, **values)
    context["reworded"] = lambda html: SPOKEN.sub(lambda x: x[1] + ours.get(x[2], x[2]), html)
    if ours and "body" in context:
        context["body"] = context["reworded"](context["body"])


def setup(app: Any) -> None:
    app.add_css_file("chinese.css", priority=900)
    app.connect("html-page-context", add_to_context, priority=100)  # the theme drops what is empty
