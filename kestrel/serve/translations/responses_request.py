"""The body of a request to /v1/responses (day 30)."""

from collections.abc import Iterator
from itertools import groupby
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, field_validator
from pydantic_core import from_json, to_json

from kestrel.serve.chat_fields import Function, NamedSchema
from kestrel.serve.fields import Fields, Items
from kestrel.serve.protocol import MAX_TOOLS, Length
from kestrel.serve.reasoning_fields import Reasoning
from kestrel.serve.translations.request import (
    Json,
    Kinds,
    TextPart,
    Translated,
    one_of,
    or_string,
    read_by_type,
)

STATELESS = "It keeps no conversations, so send the whole history in input"


class OutputText(TextPart):
    annotations: Any = None
    logprobs: Any = None


class Refusal(Fields):
    type: str
    text: Annotated[str, Field(alias="refusal")]


PARTS = {"input_text": TextPart, "output_text": OutputText, "text": TextPart, "refusal": Refusal}
Content = Annotated[Items[Annotated[Any, one_of(PARTS)]], or_string("text", type="text")]


def _joined(parts: list[Any]) -> str:
    return "\n".join(part.text for part in parts)


class Item(Fields):
    """One step of a conversation. A reply's `output` comes back as some of these."""

    type: str
    id: str | None = None
    status: str | None = None

    def turn(self) -> Json:
        """As a message of a chat."""
        raise NotImplementedError


class MessageItem(Item):
    role: Literal["system", "developer", "user", "assistant"]
    content: Content

    def turn(self) -> Json:
        role = "system" if self.role == "developer" else self.role
        return {"role": role, "content": _joined(self.content)}


class ReasoningItem(Item):
    content: Items[TextPart] | None = None
    summary: Items[TextPart] | None = None

    def turn(self) -> Json:
        thought = _joined(self.content or self.summary or [])
        return {"role": "assistant"} | ({"reasoning_content": thought} if thought else {})


class CallItem(Item):
    call_id: str
    name: str
    arguments: str

    def turn(self) -> Json:
        call = {"id": self.call_id, "function": {"name": self.name, "arguments": self.arguments}}
        return {"role": "assistant", "tool_calls": [call]}


class ResultItem(Item):
    call_id: str
    output: Content

    def turn(self) -> Json:
        return {"role": "tool", "tool_call_id": self.call_id, "content": _joined(self.output)}


def _merged(turns: list[Json]) -> Json:
    said: Json = {}
    for name in ("reasoning_content", "content"):
        if texts := [turn[name] for turn in turns if name in turn]:
            said[name] = "\n".join(texts)
    calls = [call for turn in turns for call in turn.get("tool_calls", ())]
    return said | ({"tool_calls": calls} if calls else {})


def _not_a_reference(item: object) -> object:
    """A reference may leave its type out, as a message may."""
    if isinstance(item, dict) and (
        item.get("type") == "item_reference" or {k for k in item if item[k] is not None} == {"id"}
    ):
        raise ValueError(f"Kestrel does not implement 'item_reference'. {STATELESS}")
    return item


ITEMS = {
    "message": MessageItem,
    "reasoning": ReasoningItem,
    "function_call": CallItem,
    "function_call_output": ResultItem,
}
AnyItem = Annotated[Any, one_of(ITEMS, "message"), BeforeValidator(_not_a_reference)]


class FunctionTool(Function):
    type: str

    def for_chat(self) -> Json:
        function = self.declared()
        return {"type": function.pop("type"), "function": function}


AnyTool = Annotated[Any, one_of({"function": FunctionTool})]
Tools = Annotated[Items[AnyTool], Field(max_length=MAX_TOOLS)]


class AllowedTools(Fields):
    type: str
    mode: Literal["auto", "required"]
    tools: Tools

    def for_chat(self) -> Json:
        tools = [tool.for_chat() for tool in self.tools]
        return {"type": self.type, "allowed_tools": {"mode": self.mode, "tools": tools}}


CHOICES: Kinds = {"function": FunctionTool, "allowed_tools": AllowedTools}


class PlainFormat(Fields):
    type: str


class SchemaFormat(NamedSchema):
    type: str


FORMATS = {"text": PlainFormat, "json_object": PlainFormat, "json_schema": SchemaFormat}


class TextOptions(Fields):
    format: Annotated[Any, one_of(FORMATS)] | None = None


class ResponsesRequest(Translated):
    own_names: ClassVar = {"messages": "input", "response_format": "text.format"}
    remedies: ClassVar = {
        "previous_response_id": f"{STATELESS}.",
        "conversation": f"{STATELESS}.",
        "prompt": "It stores no prompts, so send the text in instructions.",
    }

    input: Annotated[Items[AnyItem], Field(min_length=1), or_string("content", role="user")]
    instructions: str | None = None
    max_output_tokens: Length = None
    tools: Tools | None = None
    tool_choice: Any = None
    parallel_tool_calls: bool | None = None
    reasoning: Reasoning | None = None
    text: TextOptions | None = None
    include: Items[str] | None = None  # extras of built-in tools and the like, which never come
    stream_options: Fields | None = None
    background: bool | None = None

    @field_validator("tool_choice")
    @classmethod
    def _word_or_object(cls, given: Any) -> Any:
        if given in (None, "none", "auto", "required"):
            return given
        if not isinstance(given, dict):
            raise ValueError('Send "none", "auto", "required" or {"type": "function", "name": ...}')
        return read_by_type(CHOICES, given)

    @field_validator("background")
    @classmethod
    def _in_the_foreground(cls, background: bool | None) -> bool | None:
        if background:
            raise ValueError("Kestrel keeps no reply to fetch later. Send false, or use stream")
        return background

    @field_validator("include")
    @classmethod
    def _no_logprobs(cls, names: list[str] | None) -> list[str] | None:
        if "message.output_text.logprobs" in (names or ()):
            raise ValueError("For log-probabilities, use /v1/chat/completions")
        return names

    def as_chat(self) -> Json:
        shared = *Translated.model_fields, "parallel_tool_calls", "reasoning"
        body = self.declared(shared)
        body |= {"messages": list(self._messages()), "max_tokens": self.max_output_tokens}
        body["tools"] = [tool.for_chat() for tool in self.tools or ()]
        choice = self.tool_choice
        body["tool_choice"] = choice if isinstance(choice, str | None) else choice.for_chat()
        if self.text and (wanted := self.text.format):
            body["response_format"] = {
                "type": wanted.type,
                "json_schema": wanted.declared(["body"]) or None,
            }
        return body

    def _messages(self) -> Iterator[Json]:
        """A chat has one message for all of an assistant's turn, and one for the system."""
        turns = [item.turn() for item in self.input]
        if self.instructions:
            turns.insert(0, {"role": "system", "content": self.instructions})
        for role, group in groupby(turns, lambda turn: turn["role"]):
            if role in ("user", "tool"):
                yield from group
            elif said := _merged(list(group)):  # encrypted reasoning alone says nothing
                yield {"role": role, "content": ""} | said

    def repeated(self) -> Json:
        usual = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        names = "instructions", "max_output_tokens", "temperature", "top_p", "text", *usual
        # Python reads 1e999 as infinity, which JSON cannot hold.
        return usual | from_json(to_json(self.declared(names), inf_nan_mode="null"))
