"""Translate finished English, by finding the messages from which the code made it.

A message is a string literal. An f-string's fields are `{v1}`, `{v2}` and so on, and what stands in
a field is translated in its turn. Of all the ways to read a text, the one that leaves the least
English wins. A short message, such as "{v1} bytes", could match by chance, so it counts only where
it leaves none in its sentence.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

FIELD = re.compile(r"\{v\d+\}")
HAN = re.compile(r"[\u4e00-\u9fff]")
QUOTED = re.compile(r"""`[^`]*`|\$[^$]*\$|<[^<>]*>|"[^"\n]*"|(?<!\w)'[^'\n]*'(?!\w)""")
WORD = re.compile(r"(?<![\w./\\])(?!True|False)[A-Za-z][a-z]+(?![\w(\[=/]|\.\w| = )", re.ASCII)
# Where one message may end and the next begin. A comma in a list of numbers is no such place.
PAUSE = re.compile(
    r"(?:(?<=[.?!:;])|(?<=[.?!:]\*\*)|(?<=[a-z],)|(?<=, but)) +|(?<=,) +(?=[A-Za-z])| *\n\s*"
)
COUNTED = re.compile(r"((?:\d[\d,.%]* )?)(.*?[^\s,])((?: \(?\d[\d,.%]*\)?)?)")
FULL_WIDTH = dict(zip(".?!:;,", "。？！：；，", strict=True))
LONG = 3  # words, from which a message does not match by chance
MOST_PAUSES, MOST_SPLITS = 40, 24  # inside one message, and tried for its fields
# What a reading costs. A word of English that is left costs 1.
NAME, JOIN, BROKEN = 0.1, 0.001, 3


class Reading(NamedTuple):
    cost: float
    text: str


class Template(NamedTuple):
    pieces: Sequence[str]  # the English around the fields
    fields: Sequence[str]
    translation: str
    is_long: bool


def english_in(text: str) -> list[str]:
    """Its words, but for names, code and what is quoted."""
    return WORD.findall(QUOTED.sub(" ", FIELD.sub(" ", text)))


class Phrasebook:
    def __init__(self, messages: Mapping[str, str]) -> None:
        self.messages = messages
        self.templates = [
            Template(FIELD.split(english), fields, translation, _is_long(english))
            for english, translation in messages.items()
            if (fields := FIELD.findall(english)) and translation != english
        ]
        self._readings: dict[str, Reading] = {}

    def translate(self, text: str) -> str:
        """What has no translation stays as it is."""
        return self.read(text).text

    def read(self, text: str) -> Reading:
        if not self.messages or not re.search("[A-Za-z]{2}", text):
            return Reading(0, text)
        if text not in self._readings:
            padded = f"{text} "
            fitting = [each for each in self.templates if all(x in padded for x in each.pieces)]
            self._readings[text] = _Search(self.messages, fitting).best(text)
        return self._readings[text]


class _Search:
    """The readings of one text, and of its stretches."""

    def __init__(self, messages: Mapping[str, str], templates: Sequence[Template]) -> None:
        self.messages, self.templates = messages, templates
        self.known: dict[tuple[str, bool], Reading] = {}

    def best(self, text: str) -> Reading:
        if not (bare := text.strip()):
            return Reading(0, text)
        if (found := self._stretches(bare, True)).cost >= 1:
            found = self._stretches(bare, False)
        return Reading(found.cost, text.replace(bare, found.text))

    def _stretches(self, text: str, short_too: bool) -> Reading:
        """Cut it at some of its pauses. The best reading of each tail is found first."""
        pauses = list(PAUSE.finditer(text))
        starts = [0, *(each.end() for each in pauses)]
        ends = [*(each.start() for each in pauses), len(text)]
        tails = {len(ends): Reading(-JOIN, "")}
        for first in reversed(range(len(ends))):
            tails[first] = min(
                _joined(
                    self._whole(text[starts[first] : ends[last]], short_too),
                    pauses[last][0] if last < len(pauses) else "",
                    tails[last + 1],
                )
                for last in range(first, min(first + MOST_PAUSES, len(ends)))
            )
        return tails[0]

    def _whole(self, text: str, short_too: bool) -> Reading:
        if (text, short_too) not in self.known:
            readings = list(self._as_one_message(text, short_too))
            if text[-1:] in FULL_WIDTH:
                for cost, said in self._as_one_message(text[:-1], short_too):
                    stop = FULL_WIDTH[text[-1]] if HAN.search(said) else text[-1]
                    readings.append(Reading(cost + JOIN, said + stop))
            is_sentence = text[:1].isupper() and text.endswith(".")
            if is_sentence and not short_too and (short := self._whole(text, True)).cost < 1:
                readings.append(short)
            as_it_is = sum(1 if len(word) > 2 else NAME for word in english_in(text)) + NAME / 2
            self.known[text, short_too] = min([*readings, Reading(as_it_is, text)])
        return self.known[text, short_too]

    def _as_one_message(self, text: str, short_too: bool) -> Iterator[Reading]:
        """Code may have given it a capital, or put a number before or after it."""
        if short_too and (counted := COUNTED.fullmatch(text)) and counted[2] != text:
            cost, said = self._whole(counted[2], short_too)
            yield Reading(cost + NAME, counted[1] + said + counted[3])
        for form in dict.fromkeys([text, text[:1].lower() + text[1:]]):
            if form in self.messages and (short_too or _is_long(form)):
                said = text if self.messages[form] == form else self.messages[form]
                yield Reading(JOIN * (form != text), said)
            for template in self.templates:
                first, *others = template.pieces
                if (short_too or template.is_long) and form.startswith(first):
                    rest = form[len(first) :]
                    # A last field may be empty, and the space before it gone.
                    bare = (x for x in _splits(f"{rest} ", others) if not x[-1] and not others[-1])
                    for values in islice(chain(bare, _splits(rest, others)), MOST_SPLITS):
                        yield self._filled(template, values)

    def _filled(self, template: Template, values: Sequence[str]) -> Reading:
        """A field that is in quotes, backticks or a formula, in either language, stays as it is."""
        cost, said, before = 0.0, {}, ""
        for piece, field, value in zip(template.pieces, template.fields, values, strict=False):
            before += piece
            if any(before.count(x) % 2 for x in '`$"') or f"`{field}`" in template.translation:
                reading = Reading(0, value)
            elif (reading := self.best(value)).text == value and len(value.split()) == 1:
                reading = Reading(NAME if english_in(value) else 0, value)
            is_broken = any(value.count(a) != value.count(b) for a, b in ("()", "[]", "{}"))
            cost += reading.cost + JOIN * (1 + len(value) / 1000) + BROKEN * is_broken
            said[field] = reading.text
        filled = FIELD.sub(lambda field: said[field[0]], template.translation)
        return Reading(cost, re.sub("(?<=[。？！]) +", "", filled))


def _splits(text: str, pieces: Sequence[str]) -> Iterator[list[str]]:
    """Each way to read the text as a value, the first piece, a value, the second piece..."""
    piece, *others = pieces
    if not text.endswith(pieces[-1]):
        return
    if not others:
        yield [text[: len(text) - len(piece)]]
        return
    for found in islice(re.finditer(re.escape(piece), text), MOST_SPLITS):
        for rest in _splits(text[found.end() :], others):
            yield [text[: found.start()], *rest]


def _joined(head: Reading, gap: str, tail: Reading) -> Reading:
    """A full-width stop has its own space."""
    is_closed = head.text[-1:] in FULL_WIDTH.values() and "\n" not in gap
    return Reading(head.cost + JOIN + tail.cost, head.text + ("" if is_closed else gap) + tail.text)


def _is_long(message: str) -> bool:
    return len(re.findall("[A-Za-z]+", FIELD.sub(" ", message))) >= LONG
