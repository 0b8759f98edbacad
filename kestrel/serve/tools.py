"""Let a reply call tools: hold each call to its tool's schema, and read it back out (day 30).

A model writes a call as text, in the form that its chat template teaches. Its words are free until
it opens a call, and from there a grammar takes over.
"""

import re
from collections.abc import Callable, Iterable

import numpy as np

from kestrel.engine.grammar import GrammarText
from kestrel.engine.text import TextStream
from kestrel.serve.call_format import CallFormat
from kestrel.serve.job import Call

SPACED = re.compile(r"\s*([{\[:,])\s*")
MAY_OPEN = re.compile(r"[<\[{]")
LONGEST = 1024  # characters of an opening, however it is spaced


class Openings:
    """The texts with which a call can begin. JSON in them may be spaced in any way."""

    def __init__(self, how: CallFormat, names: Iterable[str]) -> None:
        heads = [f'{opening}"{name}"' for name in names for opening in how.unmarked]
        self._texts = [how.marker, *heads]

    def at_start(self, text: str) -> str | None:
        """The one that a text starts with; "" if it may yet start with one; or else None."""
        close = SPACED.sub(r"\1", text[:LONGEST])
        if opening := next(filter(close.startswith, self._texts), None):
            return opening
        close = close.rstrip() if close[:1] in "[{" else close
        may = len(text) < LONGEST and any(each.startswith(close) for each in self._texts)
        return "" if may else None

    def find(self, text: str, start: int) -> tuple[int, str]:
        """Where the first one is, or may yet be, and what `at_start` says there."""
        for found in MAY_OPEN.finditer(text, start):
            if (opening := self.at_start(text[found.start() :])) is not None:
                return found.start(), opening
        return len(text), ""


class CallingText:
    """A reply's text, without its calls. Those are in `calls` when the reply ends."""

    def __init__(
        self,
        read: Callable[[str], list[Call]],
        openings: Openings,
        held: GrammarText,
        words: TextStream | None,
        or_json: bool,
    ) -> None:
        """Without `words`, the grammar holds from the start: to calls, `or_json` of a schema."""
        self.text, self.calls = "", list[Call]()
        self._read, self._openings, self._held, self._words = read, openings, held, words
        self._or_json, self._is_call = or_json, True  # or may yet become one

    @property
    def cut(self) -> str:
        return self._words.cut if self._words else ""

    def allowed(self) -> np.ndarray | None:
        return None if self._words else self._held.allowed()

    def add(self, token: int, last: bool) -> bool:
        ended = self._add_word(self._words, token, last) if self._words else self._hold(token, last)
        if (ended or last) and self._is_call:
            self.calls = self._read(self._held.text)
            self.text += "" if self.calls else self._held.text  # it was cut off before a name
        return ended

    def _add_word(self, words: TextStream, token: int, last: bool) -> bool:
        stopped = words.add(token, last)
        place, opening = self._openings.find(words.text, len(self.text))
        self.text = words.text if (stopped or last) and not opening else words.text[:place]
        if opening:
            self._words = None
            if not self._held.start_with(words.text[place:]):  # then the rest is dropped
                self._held.start_with(opening)
        return stopped and not opening

    def _hold(self, token: int, last: bool) -> bool:
        complete = self._held.add(token, last)
        if self._is_call and self._or_json:
            self._is_call = self._openings.at_start(self._held.text.lstrip()) is not None
        if not self._is_call:
            self.text = self._held.text
        return complete
