"""Read the gettext catalogues. Each day and each page has one, and some are for every day."""

from functools import cache
from pathlib import Path

from babel.messages.pofile import read_po


def catalogue_path(language: str, name: str) -> Path:
    return Path(__file__).parent / language / f"{name}.po"


@cache
def messages_in(language: str, name: str) -> dict[str, str]:
    """A fuzzy translation was made for an earlier wording, so it is left out."""
    if not (path := catalogue_path(language, name)).exists():
        return {}
    with path.open("rb") as file:
        current = (each for each in read_po(file) if each.id and each.string and not each.fuzzy)
        return {str(each.id): str(each.string) for each in current}
