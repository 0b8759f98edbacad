"""Text to token ids and back, and a conversation to the ids that a model expects (day 17)."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any

import tokenizers

from kestrel.model.markers import Markers
from kestrel.model.template import Chat, Messages, Template, Tools
from kestrel.model.tokenizer_files import named_tokens, open_tokenizer, read_settings

Decode = Callable[[Sequence[int]], str]
STRETCH = 16_384  # characters that are tokenised in a few milliseconds


class Tokenizer:
    """The tokenizer and chat template in a checkpoint's folder."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._tokenizer = folder, (inner := open_tokenizer(folder))
        self.eos_id = self.id_of(named_tokens(read_settings(folder)).get("eos_token", ""))
        self.template = template = cache(partial(Template, folder))  # given: are there tools?
        self._markers = cache(lambda tools: Markers(folder, inner, template(tools)))

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        """The token ids of a text, with any that the model wants round it, such as a start."""
        return _encode(self._tokenizer, text, add_special_tokens=add_special_tokens)

    def decode(self, token_ids: Sequence[int]) -> str:
        """The text of some token ids, without the special tokens."""
        return self._tokenizer.decode(token_ids, skip_special_tokens=True)

    def spell(self, token_ids: Sequence[int]) -> str:
        """The same, with the special tokens."""
        # As a batch, because only that call lets other threads run meanwhile.
        return self._tokenizer.decode_batch([token_ids], skip_special_tokens=False)[0]

    def showing(self, markers: Iterable[str], decode: Decode | None = None) -> Decode:
        """A `decode` that keeps these markers, even if they are special tokens."""
        decode = decode or self.decode
        unseen = {id_: m for m in markers if (id_ := self.id_of(m)) and not decode([id_])}
        return partial(_decode_showing, decode, unseen) if unseen else decode

    def decoder_after(self, earlier: Sequence[int]) -> Decode:
        """A `decode` for tokens that follow these. SentencePiece drops a text's first space."""
        for token in reversed(earlier):
            if (twice := self.decode([token, token])) and "\N{REPLACEMENT CHARACTER}" not in twice:
                return partial(self._decode_after, token, len(self.decode([token])))
        return self.decode

    @cached_property
    def decode_inside(self) -> Decode:
        """A `decode` for tokens from the middle of any text."""
        return self.decoder_after(self.encode("a"))

    def pieces(self, token_ids: Sequence[int]) -> list[str]:
        """Each token's own text, markers included. Part of a character comes out as U+FFFD."""
        known = {id_: self._tokenizer.decode([id_], False) for id_ in set(token_ids)}
        return [known[id_] for id_ in token_ids]

    def id_of(self, piece: str) -> int | None:
        """The id of the one token that is written so, if there is one."""
        return self._tokenizer.token_to_id(piece)

    def to_json(self) -> str:
        """In the format of `tokenizer.json`, for another library to read."""
        return self._tokenizer.to_str()

    @property
    def vocab_size(self) -> int:
        """One more than the largest id."""
        return max(self._tokenizer.get_vocab().values()) + 1

    def far_exceeds(self, text: str, tokens: int) -> bool:
        """Whether a text is sure to have more tokens than this. It stops reading once it knows.

        A cut changes the count by a few tokens, so the stretches must come to twice as many.
        """
        if len(text) <= STRETCH:
            return False
        count = 0
        for start in range(0, len(text), STRETCH):
            if (count := count + len(self.encode(text[start : start + STRETCH]))) > 2 * tokens:
                return True
        return False

    def render_chat(
        self,
        messages: Messages,
        tools: Tools | None = None,
        chat_template_kwargs: Mapping[str, Any] | None = None,
    ) -> str:
        """The conversation in the model's own format, ending where the assistant's turn begins."""
        variables = Chat(messages, tools, chat_template_kwargs).variables()
        return self.template(bool(tools)).render(variables)

    def encode_chat(
        self,
        messages: Messages,
        tools: Tools | None = None,
        chat_template_kwargs: Mapping[str, Any] | None = None,
    ) -> list[int]:
        """Only the template may write a marker such as `<|im_end|>`. In a message it is text."""
        chat = Chat(messages, tools, chat_template_kwargs)
        return self._markers(bool(tools)).encode(chat, _encode)

    def _decode_after(self, token: int, length: int, token_ids: Sequence[int]) -> str:
        return self.decode([token, *token_ids])[length:]


def _decode_showing(decode: Decode, markers: Mapping[int, str], token_ids: Sequence[int]) -> str:
    runs = groupby(token_ids, markers.__contains__)
    return "".join(
        "".join(map(markers.__getitem__, run)) if marked else decode(list(run))
        for marked, run in runs
    )


def _encode(
    tokenizer: tokenizers.Tokenizer, text: str, add_special_tokens: bool = False
) -> list[int]:
    """As a batch, because only that call lets other threads run meanwhile."""
    text.encode()  # a lone surrogate raises a ValueError that names its position
    return tokenizer.encode_batch_fast([text], add_special_tokens=add_special_tokens)[0].ids
