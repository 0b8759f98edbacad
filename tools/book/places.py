"""Where things are, in the repository and on the site."""

from pathlib import Path

from kestrel.course.language.speaking import is_english, translate
from kestrel.course.manifest import DAYS, Day

ROOT = Path(__file__).parents[2]
WEB = ROOT / "web"
BUILD = ROOT / "_build"
RUNS = BUILD / "runs"


def home() -> str:
    """From this edition's root to the English one's, which holds the large files of both."""
    return "" if is_english() else "../"


def colon() -> str:
    return ": " if is_english() else "："


def heading_of(day: Day) -> str:
    return translate(day.name) + colon() + translate(day.title)


def page_of(day: Day) -> str:
    return f"notebooks/{day.notebook.removesuffix('.ipynb')}"


def day_of(page: str) -> Day | None:
    return next((day for day in DAYS.values() if page_of(day) == page), None)
