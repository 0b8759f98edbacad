"""The body of a request to /v1/messages. `providers.py` translates it, as for a batch (day 30)."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, field_validator

from kestrel.serve.chat_fields import ToolName
from kestrel.serve.fields import Fields, Items, Whole
from kestrel.serve.protocol import MAX_TOOLS
from kestrel.serve.providers import from_anthropic
from kestrel.serve.reasoning_fields import Effort, ThinkingSwitch
from kestrel.serve.translations.request import Json, TextPart, Translated, one_of, or_string

OR_TEXT = or_string("text", type="text")
Texts = Annotated[Items[Annotated[Any, one_of({"text": TextPart})]], OR_TEXT]


class ThinkingBlock(Fields):
    type: str
    thinking: str
    signature: str | None = None


class RedactedThinking(Fields):
    """Another server's, which nobody else can read."""

    type: str


class ToolUse(Fields):
    type: str
    id: str
    name: str
    input: dict[str, Any]


class ToolResult(Fields):
    type: str
    tool_use_id: str
    content: Texts | None = None
    is_error: bool | None = None


BLOCKS: dict[str, type[Fields]] = {
    "text": TextPart,
    "thinking": ThinkingBlock,
    "redacted_thinking": RedactedThinking,
    "tool_use": ToolUse,
    "tool_result": ToolResult,
}


class Message(Fields):
    role: Literal["system", "user", "assistant"]
    content: Annotated[Items[Annotated[Any, one_of(BLOCKS)]], OR_TEXT]

    @field_validator("content")
    @classmethod
    def _suits_the_role(cls, blocks: list[Any], about: Any) -> list[Any]:
        """Markers count in the model's own turns, so a user's words must not pass for those."""
        role = about.data.get("role")
        for block in blocks:
            owner = "user" if block.type == "tool_result" else "assistant"
            if block.type != "text" and role != owner:
                raise ValueError(f"Only the {owner}'s message may have a {block.type} block")
        if not blocks and role == "user":
            raise ValueError("Send at least one block")
        return blocks


class Tool(Fields):
    type: str
    name: ToolName
    description: str | None = None
    input_schema: dict[str, Any]
    strict: bool | None = None


class AnyOfTheTools(Fields):
    type: str
    disable_parallel_tool_use: bool | None = None


class NamedTool(AnyOfTheTools):
    name: ToolName


CHOICES = dict.fromkeys(("auto", "any", "none"), AnyOfTheTools) | {"tool": NamedTool}
AnyTool = Annotated[Any, one_of({"custom": Tool}, "custom")]


class Thinking(ThinkingSwitch):
    display: Literal["summarized", "omitted"] | None = None


class Format(Fields):
    type: Literal["json_schema"]
    body: Annotated[dict[str, Any], Field(alias="schema")]


class OutputConfig(Fields):
    effort: Effort | None = None
    format: Format | None = None


class CountRequest(Translated):
    """For /v1/messages/count_tokens."""

    own_names: ClassVar = {"stop": "stop_sequences", "response_format": "output_config.format"}
    remedies: ClassVar = {
        "thread": "It keeps no conversations, so send the whole history in messages."
    }

    messages: Annotated[Items[Message], Field(min_length=1)]
    system: Texts | None = None
    max_tokens: Annotated[Whole, Field(ge=1)] | None = None
    stop_sequences: Items[str] | None = None
    tools: Annotated[Items[AnyTool], Field(max_length=MAX_TOOLS)] | None = None
    tool_choice: Annotated[Any, one_of(CHOICES)] | None = None
    thinking: Thinking | None = None
    output_config: OutputConfig | None = None
    chat_template_kwargs: dict[str, Any] | None = None

    @field_validator("messages")
    @classmethod
    def _can_be_answered(cls, messages: list[Message]) -> list[Message]:
        if messages and any(block.type == "tool_use" for block in messages[-1].content):
            raise ValueError("The last one calls a tool. Add a user's message with the tool_result")
        return messages

    def as_chat(self) -> Json:
        return from_anthropic(self.declared())


class MessagesRequest(CountRequest):
    max_tokens: Annotated[Whole, Field(ge=1)]
