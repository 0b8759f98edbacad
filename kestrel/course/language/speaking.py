"""The language in which this process shows text. Checks and marks are always made in English."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from kestrel.course.language.phrasebook import Phrasebook

LANGUAGES = {"en": "en", "zh": "zh-CN"}  # each with its name in HTML
SHARED = ("page", "checks", "kit")  # catalogues for every day


@dataclass
class Voice:
    language: str = "en"
    catalogue: str = "kit"  # the day's or page's, or several with spaces between. The last one wins


VOICE = Voice()


def speak(language: str) -> None:
    """Show figures, hints and verdicts in English, "en", or in Simplified Chinese, "zh"."""
    VOICE.language = language_named(language)


def language_named(name: str) -> str:
    """`zh-CN` and `zh_CN` are `zh` too."""
    for language, in_html in LANGUAGES.items():
        if name.lower().replace("_", "-") in (language, in_html.lower()):
            return language
    raise ValueError(f"The languages are {' and '.join(LANGUAGES)}, not {name!r}.")


def catalogue_of(day: int) -> str:
    return f"day{day:02}"


@contextmanager
def speaking(language: str | None = None, catalogue: str | None = None) -> Iterator[None]:
    """What is not given stays as it is."""
    before = VOICE.language, VOICE.catalogue
    speak(language or VOICE.language)
    VOICE.catalogue = catalogue or VOICE.catalogue
    try:
        yield
    finally:
        VOICE.language, VOICE.catalogue = before


def is_english() -> bool:
    return VOICE.language == "en"


def translate(text: str) -> str:
    return text if is_english() else phrasebook().translate(text)


def in_every_language(text: str) -> list[str]:
    """To find our own words in what a student hands back."""
    others = (_phrasebook(each, "feedback") for each in LANGUAGES if each != "en")
    return [text, *(each.translate(text) for each in others)]


def phrasebook() -> Phrasebook:
    return _phrasebook(VOICE.language, VOICE.catalogue)


@cache
def _phrasebook(language: str, catalogue: str) -> Phrasebook:
    from kestrel.course.language.catalogues import messages_in  # English needs no Babel

    found = (messages_in(language, name) for name in (*SHARED, *catalogue.split()))
    return Phrasebook({english: said for messages in found for english, said in messages.items()})
