"""The objects inside a chat request: messages, tools and the format of the reply (day 30)."""

from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator
from pydantic_core import from_json

from kestrel.serve.fields import Fields, Items

TEXT_PARTS = "text", "input_text", "output_text", "refusal"
THINKING_PARTS = "thinking", "reasoning"
ToolName = Annotated[str, Field(pattern=r"^[\w.:/-]{1,128}$")]


class Part(Fields):
    type: Literal[TEXT_PARTS + THINKING_PARTS]  # type: ignore[valid-type]
    text: str | None = None
    refusal: str | None = None
    thinking: str | None = None

    @classmethod
    def read(cls, given: object) -> "Part":
        part = cls.model_validate(given)
        if (part.text, part.refusal, part.thinking) == (None, None, None):
            raise ValueError
        return part

    @property
    def words(self) -> str:
        return self.text or self.refusal or self.thinking or ""


class FunctionCall(Fields):
    name: str
    arguments: str | dict[str, Any] | None = None

    def plain(self) -> dict[str, Any]:
        """OpenAI sends the arguments as text, and templates expect what that text says."""
        if isinstance(self.arguments, str):
            with suppress(ValueError):  # what was cut off, or is nested too deeply, stays text
                return {"name": self.name, "arguments": from_json(self.arguments)}
        return {"name": self.name, "arguments": self.arguments or {}}


class ToolCall(Fields):
    id: str | None = None
    type: Literal["function"] | None = None
    function: FunctionCall


class Message(Fields):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    tool_calls: Items[ToolCall] | None = None
    content: Any = Field(None, validate_default=True)  # text, or a list of parts
    name: str | None = None
    tool_call_id: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    prefix: bool | None = None  # Mistral's and DeepSeek's way to ask that the reply go on from it
    partial: bool | None = None  # Moonshot's

    @field_validator("content")
    @classmethod
    def _text_only(cls, content: Any, about: Any) -> str | list[Part]:
        """A turn that only thought or called has no content, and a tool may return nothing."""
        if isinstance(content, str):
            return content
        if content is None and about.data.get("role") in ("assistant", "tool"):
            return ""
        if isinstance(content, list) and all(isinstance(part, str) for part in content):
            return "\n".join(content)
        with suppress(ValueError):
            if isinstance(content, list):
                return [Part.read(part) for part in content]
        raise ValueError('Send a string, or only parts such as {"type": "text", "text": "Hi"}')

    def plain(self) -> dict[str, Any]:
        """As a chat template reads it."""
        role = "system" if self.role == "developer" else self.role  # OpenAI's newer name
        message: dict[str, Any] = {"role": role, "content": self.content}
        if isinstance(self.content, list):
            message["content"] = _joined(self.content, TEXT_PARTS)
            if thought := _joined(self.content, THINKING_PARTS):
                message["reasoning_content"] = thought
        for name in ("name", "tool_call_id", "reasoning", "reasoning_content"):
            if (value := getattr(self, name)) is not None:
                message[name] = value
        calls = [
            {"id": call.id or "", "type": "function", "function": call.function.plain()}
            for call in self.tool_calls or ()
        ]
        return message | ({"tool_calls": calls} if calls else {})


def _joined(parts: list[Part], kinds: tuple[str, ...]) -> str:
    return "\n".join(part.words for part in parts if part.type in kinds)


class Function(Fields):
    name: ToolName
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class Tool(Fields):
    type: Literal["function"] = "function"
    function: Function

    def plain(self) -> dict[str, Any]:
        given = {name: value for name, value in vars(self.function).items() if value is not None}
        return {"type": "function", "function": given}


class AllowedTools(Fields):
    mode: Literal["auto", "required"]
    tools: Items[Tool]


class SomeTools(Fields):
    """The model is told of every tool, so the prompt still hits the cache, but may call these."""

    type: Literal["allowed_tools"]
    allowed_tools: AllowedTools


class NamedSchema(Fields):
    name: str | None = None
    description: str | None = None
    strict: bool | None = None
    body: Annotated[dict[str, Any], Field(alias="schema")]  # pydantic has a `schema` of its own


class ResponseFormat(Fields):
    type: Literal["text", "json_object", "json_schema"]
    body: Annotated[dict[str, Any] | None, Field(alias="schema")] = None  # llama.cpp's place for it
    json_schema: NamedSchema | None = Field(None, validate_default=True)

    @field_validator("json_schema")
    @classmethod
    def _given_if_named(cls, value: NamedSchema | None, about: Any) -> NamedSchema | None:
        if value is None and about.data.get("type") == "json_schema" and not about.data.get("body"):
            raise ValueError('Send one, such as {"name": "reply", "schema": {"type": "object"}}')
        return value

    def wanted(self) -> dict[str, Any] | None:
        """The schema that the reply must follow, if any."""
        if self.type == "text":
            return None
        return self.json_schema.body if self.json_schema else self.body or {"type": "object"}
