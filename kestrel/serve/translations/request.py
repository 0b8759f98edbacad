"""Read a request in another protocol, and write it again as a chat request (day 30)."""

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Self

from pydantic import BeforeValidator, PrivateAttr
from pydantic_core import to_json

from kestrel.serve.errors import ApiError
from kestrel.serve.fields import Fields
from kestrel.serve.protocol import Body, ChatCompletionRequest

Json = dict[str, Any]
Kinds = Mapping[str, type[Fields]]


def read_by_type(kinds: Kinds, given: object, default: str | None = None) -> Fields:
    """Read an object as its `type` says. Any other type is refused by name."""
    if not isinstance(given, dict):
        raise ValueError("Send an object")
    kind = given.get("type") or default
    if isinstance(kind, str) and kind in kinds:
        return kinds[kind].model_validate(given | {"type": kind})
    fault = f"Kestrel does not implement {kind!r:.64} here" if kind else "It has no type"
    raise ValueError(f"{fault}. Send the type {' or '.join(map(repr, kinds))}")


def one_of(kinds: Kinds, default: str | None = None) -> BeforeValidator:
    return BeforeValidator(lambda given: read_by_type(kinds, given, default))


def or_string(key: str, **rest: str) -> BeforeValidator:
    """For a list: a string is short for one object, which has it under this key."""
    return BeforeValidator(lambda given: [rest | {key: given}] if isinstance(given, str) else given)


class TextPart(Fields):
    type: str
    text: str


class TranslatedChat(ChatCompletionRequest):
    _repeated: Json = PrivateAttr({})

    @property
    def repeated(self) -> Json:
        """The fields of the original request that its protocol repeats in the reply."""
        return self._repeated


class Translated(Body):
    """The fields here go to the chat request under the same names, and are checked there."""

    own_names: ClassVar[Mapping[str, str]]  # for a chat's fields, when an error blames one

    model: Any = None
    stream: Any = None
    temperature: Any = None
    top_p: Any = None
    top_k: Any = None
    min_p: Any = None
    seed: Any = None
    presence_penalty: Any = None
    frequency_penalty: Any = None
    repetition_penalty: Any = None
    ignore_eos: Any = None
    cache_salt: Any = None
    explain_cache: Any = None
    chat_template_kwargs: Any = None

    _chat: TranslatedChat = PrivateAttr()

    @classmethod
    def read(cls, body: bytes, ignore: Collection[str] = ()) -> Self:
        fields = super().read(body, ignore)
        with cls.in_own_names():
            fields._chat = TranslatedChat.read(to_json(fields.as_chat()))
        fields._chat._repeated = fields.repeated()
        return fields

    @classmethod
    def in_own_names(cls) -> AbstractContextManager[None]:
        """Make errors name the field that the client sent."""
        return ApiError.renaming(cls.own_names)

    @property
    def chat(self) -> TranslatedChat:
        return self._chat

    def as_chat(self) -> Json:
        """The body of the chat request that means the same."""
        raise NotImplementedError

    def repeated(self) -> Json:
        return {}
