"""The Sphinx extension that makes the site. Each of its modules has one job, and a `setup`."""

from typing import Any

MODULES = (
    "chapters",
    "download",
    "edition",
    "markers",
    "days",
    "definitions",
    "glossary",
    "reference",
    "source",
    "maths",
    "quiz",
    "scripts",
    "search",
    "slides",
    "styles",
    "theme",
)


def setup(app: Any) -> dict[str, bool]:
    for name in MODULES:
        app.setup_extension(f"{__name__}.{name}")
    return {"parallel_read_safe": True}
