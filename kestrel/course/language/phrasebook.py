"""Translate finished English, by finding the messages from which the code made it.

A message is a string literal. An f-string's fields are `{v1}`, `{v2}` and so on, and what stands in
a field is translated in its turn. Of all the ways to read a text, the one that leaves the least
English wins. A short message, such as "{v1} bytes", could match by chance, so it counts only where
it leaves none in its clause.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, islice
from keyword import iskeyword
from typing import NamedTuple

FIELD = re.compile(r"\{v\d+\}")
HAN = re.compile(r"[\u4e00-\u9fff]")
# Not ours to translate: code, a formula, a tag, a string, and what an exception says.
QUOTED = re.compile(
    r"""`[^`]*`|\$[^$]*\$|<[^<>]*>|"[^"\n]*"|(?<!\w)'[^'\n]*'(?!\w)|\b\w*(?:Error|Exception): .*"""
)
WORD = re.compile(  # but not in a name, a call, a path or an assignment
    r"(?<![\w./\\])(?!True|False)[A-Za-z][a-z]+(?![\w(\[=/]|[\w-]*\.\w| = )", re.ASCII
)
# Where one message may end and the next begin. A comma in a list of numbers is no such place.
PAUSE = re.compile(
    r"(?:(?<=[.?!:;])|(?<=[.?!:]\*\*)|(?<=[a-z],)|(?<=, but)) +|(?<=,) +(?=[A-Za-z])| *\n\s*"
)
NEW_SENTENCE = re.compile(r"[.?!]\s+[A-Z]")
COUNTED = re.compile(r"((?:\d[\d,.%]* )*+)(.*?[^\s,])((?: \(?\d[\d,.%]*\)?)*)")
FULL_WIDTH = dict(zip(".?!:;,", "。？！：；，", strict=True))
LONG = 3  # words, from which a message does not match by chance
MOST_PAUSES, MOST_SPLITS = 60, 24  # in a text that is read whole, and tried for one's fields
# A verdict may hold anything that a student's code returned, so the search is bounded.
MOST_TRIES, MOST_DEPTH = 3000, 8  # of a message on a stretch of one text, and of messages in fields
# What a reading costs. A word of English that is left costs 1.
NAME, JOIN, UNPAIRED = 0.1, 0.001, 0.3


class Reading(NamedTuple):
    cost: float
    text: str


class Template(NamedTuple):
    pieces: Sequence[str]  # the English around the fields
    fields: Sequence[str]
    translation: str
    is_long: bool
    needs: Sequence[str]  # what any text that it fits has, in lower case


def _template(english: str, translation: str) -> Template:
    pieces = FIELD.split(english)
    needs = sorted((each.strip().lower() for each in pieces), key=len, reverse=True)
    return Template(pieces, FIELD.findall(english), translation, _is_long(english), needs)


def english_in(text: str) -> list[str]:
    """Its words, but for names, code and what is quoted."""
    return WORD.findall(QUOTED.sub(" ", FIELD.sub(" ", text)))


class Phrasebook:
    def __init__(self, messages: Mapping[str, str]) -> None:
        self.messages = messages
        self.templates = [
            _template(english, translation)
            for english, translation in messages.items()
            if FIELD.search(english) and translation != english
        ]
        self._readings: dict[str, Reading] = {}

    def translate(self, text: str) -> str:
        """What has no translation stays as it is."""
        return self.read(text).text

    def read(self, text: str) -> Reading:
        if not self.messages or not re.search("[A-Za-z]{2}", text):
            return Reading(0, text)
        if text not in self._readings:
            self._readings[text] = self._read(text)
        return self._readings[text]

    def _read(self, text: str) -> Reading:
        if len(pauses := list(PAUSE.finditer(text))) > MOST_PAUSES and text not in self.messages:
            ends = [x for x in pauses if "\n" in x[0] or text[x.start() - 1] == "."] or pauses
            cut = ends[len(ends) // 2]
            return _joined(self.read(text[: cut.start()]), cut[0], self.read(text[cut.end() :]))
        folded = text.lower()
        fitting = [each for each in self.templates if all(x in folded for x in each.needs)]
        return _Search(self.messages, fitting).best(text)


class _Search:
    """The readings of one text, and of its stretches. `short_too` admits short messages."""

    def __init__(self, messages: Mapping[str, str], templates: Sequence[Template]) -> None:
        self.messages, self.templates, self.tries, self.depth = messages, templates, 0, 0
        self._stretches, self._whole = cache(self._cut_up), cache(self._in_one_piece)

    def best(self, text: str) -> Reading:
        if not (bare := text.strip()):
            return Reading(0, text)
        if bare in self.messages:
            found = Reading(0, self.messages[bare])
        elif (found := self._stretches(bare, True)).cost >= 1:
            found = self._stretches(bare, False)
        return Reading(found.cost, text.replace(bare, found.text))

    def _cut_up(self, text: str, short_too: bool) -> Reading:
        best = self._whole(text, short_too)
        for pause in PAUSE.finditer(text):
            if (head := self._whole(text[: pause.start()], short_too)).cost < best.cost:
                tail = self._stretches(text[pause.end() :], short_too)
                best = min(best, _joined(head, pause[0], tail))
        return best

    def _in_one_piece(self, text: str, short_too: bool) -> Reading:
        is_one_sentence = not NEW_SENTENCE.search(QUOTED.sub(" ", text))
        readings = list(self._as_one_message(text, short_too and is_one_sentence))
        if text[-1:] in FULL_WIDTH:
            for cost, said in self._as_one_message(text[:-1], short_too and is_one_sentence):
                stop = FULL_WIDTH[text[-1]] if HAN.search(said) else text[-1]
                readings.append(Reading(cost + JOIN, said + stop))
        is_phrase = " " in text or (text[:1].isupper() and text.endswith("."))
        if is_phrase and not short_too and (short := self._whole(text, True)).cost < 1:
            readings.append(short)
        return min([*readings, _left_as_it_is(text)])

    def _as_one_message(self, text: str, short_too: bool) -> Iterator[Reading]:
        """Code may have changed its first letter's case, or put a number before or after it."""
        if short_too and (counted := COUNTED.fullmatch(text)) and counted[2] != text:
            cost, said = self._whole(counted[2], short_too)
            yield Reading(cost + NAME, counted[1] + said + counted[3])
        first = text[:1].swapcase() if " " in text else text[:1].lower()  # `main` is not "Main"
        for form in dict.fromkeys([text, first + text[1:]]):
            if form in self.messages and (short_too or _is_long(form)):
                said = text if self.messages[form] == form else self.messages[form]
                yield Reading(JOIN * (form != text), said)
            for template in self.templates:
                may_fit = (short_too or template.is_long) and (form == text or template.pieces[0])
                if may_fit and self.tries < MOST_TRIES and self.depth < MOST_DEPTH:
                    yield from (self._filled(template, each) for each in _values(form, template))

    def _filled(self, template: Template, values: Sequence[str]) -> Reading:
        """A field that is in quotes, backticks or a formula, in either language, stays as it is."""
        cost, said, before = 0.0, {}, ""
        self.tries += 1
        for piece, field, value in zip(template.pieces, template.fields, values, strict=False):
            before += piece
            if iskeyword(value) or any(before.count(mark) % 2 for mark in '`$"'):
                reading = Reading(0, value)
            elif f"`{field}`" in template.translation:
                reading = _left_as_it_is(value)
            else:
                self.depth += 1
                reading = self.best(value)
                self.depth -= 1
            if reading.text == value and len(value.split()) == 1:
                reading = Reading(NAME * bool(reading.cost >= NAME), value)
            unpaired = any(value.count(a) != value.count(b) for a, b in ("()", "[]", "{}"))
            cost += reading.cost + UNPAIRED * unpaired
            cost += JOIN * (1 + len(value) / 1000 + 2 * len(PAUSE.findall(f"{value} x")))
            said[field] = reading.text
        filled = FIELD.sub(lambda field: said[field[0]], template.translation)
        return Reading(cost, re.sub("(?<=[。？！]) +", "", filled))


def _left_as_it_is(text: str) -> Reading:
    """It costs a little even with no word in it, so that any message that fits is better."""
    return Reading(sum(1 if len(word) > 2 else NAME for word in english_in(text)) + NAME / 2, text)


def _values(text: str, template: Template) -> Iterator[list[str]]:
    """What its fields could hold. One that stands for a last sentence may be left for later."""
    first, *others = template.pieces
    if text.startswith(first):
        rest, (*_, before, after) = text[len(first) :], template.pieces
        is_open = not after and before.endswith((". ", "** ", "\n"))
        bare = (x for x in _splits(rest + before[-1], others) if not x[-1]) if is_open else ()
        found = islice(chain(bare, _splits(rest, others)), MOST_SPLITS)
        yield from (each for each in found if template.is_long or any(each))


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
