"""Keep the markers that structure a chat, such as `<|im_end|>`, out of its messages (day 17)."""

import re
import secrets
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import tokenizers

from kestrel.model.template import Chat, Template
from kestrel.model.tokenizer_files import open_tokenizer

OUTSIDERS = "user", "tool"  # the model's own turns and the system's may hold tags such as <think>
CALL_TAGS = "<|tool_call_start|>", "<|tool_call_end|>"  # LFM2 writes them; its template may not
CLOSING_TAG = re.compile(r"</\w+>")
Encode = Callable[[tokenizers.Tokenizer, str], list[int]]


def any_of(texts: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)")


class Markers:
    """The special tokens, and the other added tokens that one template writes: its tags."""

    def __init__(self, folder: Path, tokenizer: tokenizers.Tokenizer, template: Template) -> None:
        self._folder, self._tokenizer, self._template = folder, tokenizer, template
        added = tokenizer.get_added_tokens_decoder()
        self._ids = {
            token.content: id_
            for id_, token in added.items()
            if token.special
            or token.content in CALL_TAGS
            or (token.content[:1] in "<[" and token.content in template.source)
        }
        self._any = any_of(self._ids)
        special = {token.content for token in added.values() if token.special}
        self._special, self._not_the_models = any_of(special), any_of(special - {*CALL_TAGS})
        self._spelt_out = any_of(set(CLOSING_TAG.findall(template.source)) - self._ids.keys())

    def encode(self, chat: Chat, encode: Encode) -> list[int]:
        hidden: dict[str, str] = {}  # while the template runs, a number stands for a marker
        secret = str(secrets.randbits(128))

        def hide(found: re.Match[str]) -> str:
            hidden[number := f"{secret}{self._ids[found[0]]:08}"] = found[0]
            return number

        variables = chat.variables(partial(self._special.sub, hide))
        for given, message in zip(chat.messages, variables["messages"], strict=True):
            if message["role"] in OUTSIDERS and "content" in message:
                message["content"] = self._any.sub(hide, self._escaped(message))
            elif message["role"] == "assistant" and "content" in message:
                message["content"] = self._not_the_models.sub(hide, given["content"])
        text = self._template.render(variables)
        if not hidden:
            return encode(self._tokenizer, text)
        literal, aliases, real_ids = self._literal
        text = self._any.sub(lambda found: aliases[found[0]], text)
        text = re.sub("|".join(hidden), lambda found: hidden[found[0]], text)
        return [real_ids.get(id_, id_) for id_ in encode(literal, text)]

    def _escaped(self, message: Mapping[str, Any]) -> str:
        """A tag that is no token can only be told from the template's own by its spelling."""
        if message["role"] != "tool":
            return str(message["content"])
        return self._spelt_out.sub(lambda tag: tag[0].replace("/", "\\/"), message["content"])

    @cached_property
    def _literal(self) -> tuple[tokenizers.Tokenizer, dict[str, str], dict[Any, int]]:
        """A tokenizer that reads markers as text, and knows each by a secret alias instead."""
        literal, secret = open_tokenizer(self._folder), secrets.token_hex(16)
        added = literal.get_added_tokens_decoder()
        literal.add_special_tokens([m for m, id_ in self._ids.items() if not added[id_].special])
        literal.encode_special_tokens = True
        aliases = {marker: f"<{secret}:{id_}>" for marker, id_ in self._ids.items()}
        literal.add_tokens([
            tokenizers.AddedToken(
                aliases[t.content], lstrip=t.lstrip, rstrip=t.rstrip, normalized=t.normalized
            )
            for t in (added[id_] for id_ in self._ids.values())
        ])  # fmt: skip
        real_ids = {literal.token_to_id(aliases[m]): id_ for m, id_ in self._ids.items()}
        return literal, aliases, real_ids
