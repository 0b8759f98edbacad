"""Tell what a model thinks from what it answers (day 30).

Thinking comes first, between two tags. Calls of tools, schemas and stop strings apply only to what
follows it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from kestrel.engine.grammar import Grammars
from kestrel.engine.request import Text
from kestrel.engine.text import TextStream
from kestrel.model.template import Chat
from kestrel.model.tokenizer import Decode, Tokenizer
from kestrel.serve.job import Call

TAGS, MISTRAL_TAGS = ("<think>", "</think>"), ("[THINK]", "[/THINK]")
LONGEST_GAP = 2  # tokens of white space that a grammar waits for, after the thinking


def tags_of(template: str) -> tuple[str, str]:
    return MISTRAL_TAGS if MISTRAL_TAGS[0] in template else TAGS


def can_think(template: str) -> bool:
    return any(tag in template for tag in tags_of(template)) or "enable_thinking" in template


@dataclass(frozen=True)
class Thinking:
    """What the choices of one prompt share."""

    tokenizer: Tokenizer
    grammars: Grammars
    tags: tuple[str, str]
    decode: Decode
    begun: bool  # by the prompt
    opening: int | None  # the token with which the model may begin, even under a grammar
    in_text: bool  # whether the client wants it left in the content

    @classmethod
    def after(
        cls, chat: Chat, tokens: list[int], tokenizer: Tokenizer, grammars: Grammars, in_text: bool
    ) -> "Thinking":
        template = tokenizer.template(bool(chat.tools)).source
        opening, closing = tags = tags_of(template)
        end = tokenizer.spell(tokens[-8:]).rstrip()
        own = (chat.messages[-1].get("content") or "") if chat.continues else ""
        begun = end.endswith(opening) or own.rfind(opening) > own.rfind(closing)
        may = can_think(template) and not (end.endswith(closing) or chat.continues)
        token = tokenizer.id_of(opening) if may else None
        return cls(tokenizer, grammars, tags, tokenizer.showing(tags), begun, token, in_text)


class Stage(Enum):
    UNDECIDED = auto()  # the text so far may be the start of the opening tag
    THINKING = auto()
    GAP = auto()  # white space, after the closing tag
    ANSWERING = auto()


class ThinkingText:
    """A reply's text, without its thinking. That is in `reasoning`."""

    def __init__(self, how: Thinking, new_answer: Callable[[], Text]) -> None:
        self._how, self._new_answer, self._answer = how, new_answer, new_answer()
        self._stream = TextStream(how.decode, how.tags[1:])
        self._stage = Stage.THINKING if how.begun else Stage.UNDECIDED
        self._has_thought, self._gap = how.begun, 0
        self._before_answer = 0  # tokens

    @property
    def text(self) -> str:
        if not self._has_thought:
            return "" if self._stage is Stage.UNDECIDED else self._answer.text
        if self._how.in_text:
            closing = "" if self._stage is Stage.THINKING else self._how.tags[1]
            return self._stream.text + closing + self._answer.text
        return self._answer.text.lstrip()

    @property
    def reasoning(self) -> str:
        if self._how.in_text or not self._has_thought:
            return ""
        text = self._stream.text.lstrip()
        return (text if self._how.begun else text.removeprefix(self._how.tags[0])).strip()

    @property
    def calls(self) -> Sequence[Call]:
        return getattr(self._answer, "calls", ())

    @property
    def cut(self) -> str:
        return getattr(self._answer, "cut", "")

    @property
    def thinking_tokens(self) -> int:
        """With the tags."""
        return self._before_answer if self._has_thought else 0

    @property
    def allowed(self) -> Callable[[], np.ndarray | None] | None:
        """None spares a reply with no grammar the cost of being steered."""
        return self._allowed if hasattr(self._answer, "allowed") else None

    def add(self, token: int, last: bool) -> bool:
        self._before_answer += self._stage in (Stage.UNDECIDED, Stage.THINKING)
        if self._stage is Stage.UNDECIDED:
            return self._decide(token, last)
        if self._stage is Stage.THINKING:
            return self._stream.add(token, last) and self._close(last)
        if self._stage is Stage.GAP and self._how.decode([token]).isspace():
            self._gap += 1
            return False
        self._stage = Stage.ANSWERING
        return self._answer.add(token, last)

    def _decide(self, token: int, last: bool) -> bool:
        closed = self._stream.add(token, last)
        start, opening = self._stream.text.lstrip(), self._how.tags[0]
        if start.startswith(opening):
            self._stage, self._has_thought, self._answer = Stage.THINKING, True, self._new_answer()
            return closed and self._close(last)
        ended = self._answer.add(token, last)
        if ended or last or closed or not opening.startswith(start) or self._mask() is not None:
            self._stage = Stage.ANSWERING
        return ended

    def _close(self, last: bool) -> bool:
        """The token that ends the tag may begin the answer too."""
        self._stage = Stage.ANSWERING if self._how.in_text else Stage.GAP
        rest = self._stream.cut.removeprefix(self._how.tags[1])
        tokens = self._how.tokenizer.encode(rest, add_special_tokens=False)
        for place, token in enumerate(tokens, 1):
            if (mask := self._allowed()) is not None and not mask[token]:
                break
            if self.add(token, last and place == len(tokens)):
                return True
        return False

    def _mask(self) -> np.ndarray | None:
        return self._answer.allowed() if hasattr(self._answer, "allowed") else None

    def _allowed(self) -> np.ndarray | None:
        if (mask := self._mask()) is None:
            return None
        if self._stage is Stage.THINKING:  # anything but the end, since an answer is owed
            mask[:], mask[list(self._how.grammars.eos_ids)] = True, False
        elif self._stage is Stage.UNDECIDED and self._how.opening is not None:
            mask[self._how.opening] = True
        elif self._stage is Stage.GAP and self._gap < LONGEST_GAP:
            mask[[self._how.tokenizer.encode(x, False)[-1] for x in ("\n", "\n\n")]] = True
        return mask
