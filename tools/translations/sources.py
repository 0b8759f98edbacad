"""Which files each catalogue translates, and the messages that they hold now."""

import io
import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from babel.messages import Catalog
from babel.messages.extract import extract

from kestrel.course.checking.starters import starter_of
from kestrel.course.language.markdown import messages_of
from kestrel.course.language.speaking import catalogue_of
from kestrel.course.manifest import DAYS
from tools.book.places import ROOT
from tools.translations.literals import python_messages

Message = tuple[str, list[str]]  # and notes for its translator
COURSE = "kestrel/course"
IN_ENGLISH = "book/reference.md"  # as is docs/
PATTERNS = {
    "checks": [
        f"{COURSE}/{x}/*.py" for x in ("checking", "exercises", "exercises/heavy", "reader")
    ],
    "kit": [
        *(f"{COURSE}/{x}/*.py" for x in ("display", "figures", "quiz")),
        *(f"{COURSE}/{x}.py" for x in ("manifest", "language/markdown", "language/notebooks")),
        *(f"tools/book/{x}.py" for x in ("download", "edition", "exercises", "markers")),
        *(f"tools/book/{x}.py" for x in ("measuring", "sliders", "source")),
        *("_toc.yml", "_config.yml"),
    ],
    "page": [
        *(f"{COURSE}/page/{x}*.py" for x in ("", "engine/", "measuring/")),
        "tools/book/theme.py",
    ],
    "scripts": ["web/src/**/*.ts"],
}


@cache
def files_by_catalogue() -> dict[str, list[Path]]:
    """A file belongs to the first catalogue that names it."""
    patterns = {
        catalogue_of(day.number): [
            f"notebooks/{day.notebook}",
            f"{COURSE}/**/{catalogue_of(day.number)}.py",
        ]
        for day in DAYS.values()
    }
    patterns |= {f"book-{path.stem}": [f"book/{path.name}"] for path in ROOT.glob("book/*.md")}
    files, taken = {}, {ROOT / IN_ENGLISH}
    for name, wanted in sorted((patterns | PATTERNS).items(), key=lambda x: (x[0] in PATTERNS, x)):
        found = [path for each in wanted for path in sorted(ROOT.glob(each)) if path not in taken]
        taken |= set(found)
        files[name] = found
    return {name: found for name, found in files.items() if found}


def template(name: str) -> Catalog:
    """The catalogue's messages, with no translations."""
    catalogue = Catalog()
    for path in files_by_catalogue()[name]:
        for message, notes in READERS[path.suffix](path.read_text("utf-8")):
            if message not in catalogue and not _is_a_key(message, path):
                catalogue.add(message, auto_comments=notes).flags.clear()
    return catalogue


def _is_a_key(message: str, path: Path) -> bool:
    """In a figure, one small word may be a label. In the site's machinery it never is."""
    is_machinery = path.is_relative_to(ROOT / "tools") or path.parent.name == "language"
    return is_machinery and " " not in message and message.islower()


def _markdown(source: str) -> Iterator[Message]:
    return ((message, []) for message in messages_of(source))


def _notebook(source: str) -> Iterator[Message]:
    notebook = json.loads(source)
    for cell in notebook["cells"]:
        text, tags = "".join(cell["source"]), cell["metadata"].get("tags", [])
        if cell["cell_type"] == "markdown":
            yield from _markdown(text)
        elif "exercise" in tags:
            yield from _markdown(starter_of(text).statement)
        elif "set-up" not in tags:
            code = re.sub(r"(?m)^(\s*)[%!].*", r"\1pass", text)
            yield from ((x, [*notes, "In a code cell."]) for x, notes in python_messages(code))
    for text in _texts(notebook["metadata"].get("lecture", [])):
        yield from _markdown(text)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)


def _script(source: str) -> Iterator[Message]:
    file, options = io.BytesIO(source.encode()), {"jsx": False, "parse_template_string": True}
    found = extract("javascript", file, {"t": None}, options=options)
    return ((str(message), []) for _, message, _, _ in found)


def _settings(source: str) -> Iterator[Message]:
    found = re.findall(r"(?:caption|  title|alt_text|extra_footer): (.*?)(?: }|$)", source, re.M)
    return ((each, []) for each in found)


READERS = {
    ".md": _markdown,
    ".ipynb": _notebook,
    ".py": python_messages,
    ".ts": _script,
    ".yml": _settings,
}
