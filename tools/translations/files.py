"""Bring a catalogue up to date with its sources, and write it."""

from functools import cache

from babel.messages import Catalog, Message
from babel.messages.pofile import read_po, write_po

from kestrel.course.language.catalogues import catalogue_path, messages_in
from tools.translations.sources import template

LANGUAGE = "zh"
HEADER = (
    'msgid ""\nmsgstr ""\n"Language: zh_CN\\n"\n"Content-Type: text/plain; charset=utf-8\\n"\n\n'
)


def stored(name: str) -> Catalog:
    if not (path := catalogue_path(LANGUAGE, name)).exists():
        return Catalog()
    with path.open("rb") as file:
        return read_po(file)


def updated(name: str) -> Catalog:
    """A message that has changed keeps its old translation, as fuzzy, to be fixed."""
    catalogue = stored(name)
    catalogue.update(template(name))
    for message in catalogue:
        message.flags &= {"fuzzy"}  # Babel takes "5% of" for a format
    return catalogue


def missing(catalogue: Catalog) -> list[Message]:
    return [each for each in catalogue if each.id and (each.fuzzy or not each.string)]


@cache
def untranslated(name: str) -> list[str]:
    current = messages_in(LANGUAGE, name)
    return [str(each.id) for each in template(name) if each.id and each.id not in current]


def write(name: str, catalogue: Catalog) -> None:
    """With no dates and no wrapping, so that a change to one message is one line of a diff."""
    with catalogue_path(LANGUAGE, name).open("wb") as file:
        file.write(HEADER.encode())
        write_po(file, catalogue, width=0, omit_header=True, ignore_obsolete=True)
