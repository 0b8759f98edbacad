"""Guess that a text goes on as it did the last time that it ended this way (appendix 33)."""

from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from kestrel.engine.request import Request
from kestrel.speculation.edits import ANCHOR, EditedPrompt
from kestrel.speculation.proposer import Guess

LONGEST = 16  # tokens of a match. A longer one would seldom choose another place


def look_up(tokens: Sequence[int], count: int) -> list[int]:
    """What followed the longest earlier match of the last tokens; of equal matches, the latest.

    A short match is often a coincidence. One token does not count, and n tokens give n guesses
    at most.
    """
    ids, length = np.array(tokens), 0
    ends = np.arange(len(ids) - 1)  # of the earlier places that match so far
    while length < min(LONGEST, len(ids)):
        longer = ends[(ends >= length) & (ids[ends - length] == ids[-1 - length])]
        if not len(longer):
            break
        ends, length = longer, length + 1
    return ids[ends[-1] + 1 :][: min(count, length)].tolist() if length > 1 else []


class Lookup:
    """A proposer. It trusts a longer match more, and expects an edit to be made again."""

    def __init__(self) -> None:
        self.edited: WeakKeyDictionary[Request, EditedPrompt] = WeakKeyDictionary()
        # The length of each reply when it last had a match of LONGEST.
        self.copied: WeakKeyDictionary[Request, int] = WeakKeyDictionary()

    def __call__(self, request: Request, count: int) -> Iterator[Guess]:
        start = request.prompt_tokens
        prompt, reply = request.tokens[:start], request.tokens[start:]
        if not (edited := self.edited.get(request)):
            edited = self.edited[request] = EditedPrompt(prompt)
        edited.follow(reply)
        text = prompt + edited.tokens + reply
        if not (found := look_up(text, LONGEST)):  # as many tokens as matched
            return
        # A change matches the edited prompt only because it was put there.
        length = min(len(found), len(reply) - edited.changed_at + ANCHOR)
        if length == LONGEST:
            self.copied[request] = len(reply)
        since = len(reply) - self.copied.get(request, 0)
        for n in range(count):
            if not (found := found or look_up(text, LONGEST)):
                return
            text.append(found.pop(0))
            yield Guess(text[-1], confidence(length + n, since))


def confidence(length: int, since: int) -> float:
    """That a match of this length goes on, `since` tokens after the reply last copied a passage.

    Fitted to recorded replies. In a copy, a match of 3 goes on half of the time. In new text, it
    takes a match of 8.
    """
    odds = (length / min(3 + since / 3, 8)) ** 2.5
    return odds / (1 + odds)
