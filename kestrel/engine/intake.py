"""Turn what a caller sent into a request, or say what is wrong with it (day 22)."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from kestrel.engine.params import SamplingParams
from kestrel.engine.request import Request, Text
from kestrel.model.template import Chat, Messages
from kestrel.model.tokenizer import Decode, Tokenizer

Prompt = str | Sequence[int] | Messages | Chat


class PromptTooLong(ValueError):
    """The prompt leaves no room for a reply."""


def is_chat(prompt: object) -> bool:
    if isinstance(prompt, Chat):
        return True
    return isinstance(prompt, Sequence) and len(prompt) > 0 and isinstance(prompt[0], Mapping)


@dataclass(frozen=True)
class Intake:
    tokenizer: Tokenizer | None  # a model without one takes and gives token ids only
    new_text: Callable[[Decode, Sequence[str]], Text]
    vocab_size: int
    max_len: int
    pool_tokens: int
    grammars: Any = None  # day 23's `Grammars`, if there is a tokenizer

    def __call__(self, prompt: Prompt, params: SamplingParams | None, salt: str | None) -> Request:
        arrived = time.perf_counter()
        params = SamplingParams() if params is None else params
        if not isinstance(params, SamplingParams):
            raise ValueError(f"params must be a SamplingParams, not {type(params).__name__}.")
        if salt is not None and not isinstance(salt, str):
            raise ValueError(f"cache_salt must be a string, not {type(salt).__name__}.")
        self.check(params)
        tokens = self.tokens(prompt)
        return Request(tokens, params, salt, self.reply(prompt, tokens, params), arrived)

    def check(self, params: SamplingParams) -> None:
        """Refuse settings that do not suit this model."""
        if (params.stop or params.json_schema is not None) and not self.tokenizer:
            raise ValueError(
                "Stop strings and JSON schemas need text, and this model has no tokenizer.json."
            )
        if (token := max(params.logit_bias or [0])) >= self.vocab_size:
            raise ValueError(f"logit_bias has {token}. The last token id is {self.vocab_size - 1}.")

    def reply(self, prompt: Prompt, tokens: list[int], params: SamplingParams) -> Text | None:
        if not self.tokenizer:
            return None
        decode = self.decoder(prompt, tokens)
        if params.json_schema is None:
            return self.new_text(decode, params.stop or ())
        return self.grammars.json_text(decode, params.json_schema)

    def decoder(self, prompt: Prompt, tokens: list[int]) -> Decode:
        """A new turn is a new text. Any other goes on from its prompt, first space and all."""
        assert self.tokenizer
        is_new = is_chat(prompt) and not (isinstance(prompt, Chat) and prompt.continues)
        return self.tokenizer.decode if is_new else self.tokenizer.decoder_after(tokens)

    def tokens(self, prompt: Prompt) -> list[int]:
        """The prompt's token ids, checked."""
        if not isinstance(prompt, Sequence | np.ndarray | Chat) or isinstance(prompt, bytes):
            raise ValueError(
                "A prompt is a string, a list of token ids or a list of messages, not "
                f"{type(prompt).__name__}."
            )
        if not isinstance(prompt, Chat) and len(prompt) == 0:
            raise ValueError("The prompt is empty. Give it at least one token.")
        tokens: Any = self._encode(prompt) if isinstance(prompt, str) or is_chat(prompt) else prompt
        if len(tokens) >= self.max_len:
            raise self._too_long(f"{len(tokens):,} tokens")
        if len(tokens) > self.pool_tokens:
            raise PromptTooLong(
                f"The prompt has {len(tokens):,} tokens, and the whole KV pool holds "
                f"{self.pool_tokens:,}. Shorten it, or raise num_blocks."
            )
        if len(tokens) == 0:
            raise ValueError("The prompt encodes to no tokens. Give it at least one.")
        return self._checked(tokens)

    def _checked(self, tokens: Sequence[Any] | np.ndarray) -> list[int]:
        if set(map(type, tokens)) == {int} and min(tokens) >= 0 and max(tokens) < self.vocab_size:
            return list(tokens)  # the usual case, without a Python loop
        ids: list[int] = []
        for token in tokens:
            whole = type(token) is int or (isinstance(token, Integral) and type(token) is not bool)
            if not whole or not 0 <= token < self.vocab_size:
                raise ValueError(
                    f"{token!r}, at position {len(ids)} of the prompt, is not a token id. "
                    f"This model's ids are the whole numbers from 0 to {self.vocab_size - 1}."
                )
            ids.append(int(token))
        return ids

    def _encode(self, prompt: Any) -> list[int]:
        if not self.tokenizer:
            raise ValueError("This model has no tokenizer.json. Pass token ids in place of text.")
        if isinstance(prompt, str):
            self._refuse_unread(self.tokenizer, prompt)
            return self.tokenizer.encode(prompt)
        chat = vars(prompt if isinstance(prompt, Chat) else Chat(prompt))
        self._refuse_unread(self.tokenizer, self.tokenizer.render_chat(**chat))
        return self.tokenizer.encode_chat(**chat)

    def _refuse_unread(self, tokenizer: Tokenizer, text: str) -> None:
        """Tokenising takes up to 250 bytes of memory for each byte of text."""
        if tokenizer.far_exceeds(text, self.max_len):
            raise self._too_long(f"{len(text):,} characters")

    def _too_long(self, size: str) -> ValueError:
        return PromptTooLong(
            f"The prompt has {size}, and the context length (max_model_len) is "
            f"{self.max_len:,} tokens, reply included. Shorten the prompt."
        )
