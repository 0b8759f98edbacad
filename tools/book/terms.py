"""Read the glossary's terms, and the forms that each takes in a chapter or a search."""

import re
from dataclasses import dataclass

from kestrel.course.language.catalogues import messages_in
from kestrel.course.language.speaking import VOICE, is_english
from kestrel.course.manifest import Day
from tools.book.days import mentions
from tools.book.places import colon

BETWEEN = " · "
MEANING = re.compile(r"(.+) See ((?:day|appendix) \d+)\.")
WHERE_TAUGHT = re.compile(r"\s*见[^。]*。$")  # ends a translated meaning


@dataclass(frozen=True)
class Term:
    english: str  # such as "tiling (blocking)", "hit, miss" or "padding (of a batch)"
    chinese: str
    meanings: dict[Day, str]  # by the day that teaches each, in the edition's language

    @property
    def anchor(self) -> str:
        return anchor_of(self.english)

    @property
    def names(self) -> list[str]:
        """Commas and brackets hold other names. "(of ...)" and "(between ...)" only narrow it."""
        return _parts(re.sub(r" \((of|between) .*\)", "", self.english), r"[,()]")

    @property
    def chinese_names(self) -> list[str]:
        return _parts(self.chinese, r"[、；（）()]")

    @property
    def written_names(self) -> list[str]:
        """Those that this edition's chapters may use. Chinese text keeps some English ones."""
        return self.names if is_english() else [*self.chinese_names, *self.names]

    def explained(self, meaning: str) -> str:
        """Both names, and then one of its meanings."""
        return f"{self.english}{BETWEEN}{self.chinese}{colon()}{meaning}"


def anchor_of(english: str) -> str:
    return "term-" + re.sub(r"[^a-z0-9]+", "-", english.lower().replace("'", "")).strip("-")


def read_terms(glossary: str) -> dict[str, Term]:
    """By anchor. An entry is a line `term · 中文`, then lines of `: meaning. See day N.`"""
    terms: dict[str, Term] = {}
    for heading, lines in re.findall(r"^(.+)\n((?:: .*\n?(?: +\S.*\n?)*)+)", glossary, re.M):
        english, _, chinese = heading.partition(BETWEEN)
        meanings = {}
        for line in re.split(r"^: ", lines, flags=re.M)[1:]:
            found = MEANING.fullmatch(" ".join(line.split()))
            if not (found and (days := [day for *_, day in mentions(found[2])])):
                raise ValueError(f'In the glossary, {english!r} must end in "See day N."')
            said = messages_in(VOICE.language, "book-glossary").get(found[0], found[1])
            meanings[days[0]] = WHERE_TAUGHT.sub("", said).replace("`", "")
        if not chinese:
            raise ValueError(f'In the glossary, {english!r} must be written "term{BETWEEN}中文".')
        if anchor_of(english) in terms:
            raise ValueError(f"The glossary has {english!r} twice. Give one entry both meanings.")
        terms[anchor_of(english)] = Term(english, chinese, meanings)
    return terms


def _parts(text: str, separators: str) -> list[str]:
    return [part.strip() for part in re.split(separators, text) if part.strip()]
