"""Read the body of an OpenAI request, refusing whatever Kestrel would not honour (day 30)."""

import codecs
import textwrap
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, ValidationError, field_validator

from kestrel.engine.intake import Prompt
from kestrel.engine.params import SamplingParams
from kestrel.model.template import Chat
from kestrel.serve.chat_fields import Function, Message, ResponseFormat, SomeTools, Tool
from kestrel.serve.errors import ApiError
from kestrel.serve.fields import Fields, Items, Whole
from kestrel.serve.reasoning_fields import ReasoningFields

MAX_TOP, MAX_TOOLS, MAX_BIASES = 20, 512, 4096
AS_THEY_ARE = (  # fields that `SamplingParams` has under the same name
    *("temperature", "top_p", "top_k", "min_p", "seed", "stop", "ignore_eos"),
    *("presence_penalty", "frequency_penalty", "repetition_penalty"),
)
TokenId = Annotated[str, Field(pattern=r"^[0-9]{1,9}$")]  # JSON's keys are always text
Salt = Annotated[str, Field(min_length=1, max_length=1024)]
Bias = Annotated[float, Field(ge=-100, le=100)]
Length = Annotated[  # llama.cpp's and LM Studio's clients send -1 for no limit
    Annotated[Whole, Field(ge=1)] | None, BeforeValidator(lambda n: None if n == -1 else n)
]


class StreamOptions(Fields):
    include_usage: bool | None = None


class Body(Fields):
    """The whole body of a request."""

    _ignored: list[str] = PrivateAttr([])
    _size: int = PrivateAttr(0)

    @classmethod
    def read(cls, body: bytes, ignore: Collection[str] = ()) -> Self:
        """Parse and check a body. A bad one raises an `ApiError` that names the field."""
        try:
            fields = cls.model_validate_json(body.removeprefix(codecs.BOM_UTF8))
        except ValidationError as invalid:
            error = invalid.errors(include_input=False, include_url=False)[0]
            place = error["loc"][:1] if error["loc"][:1] == ("logit_bias",) else error["loc"]
            param = ".".join(map(str, place)) or None
            reason = textwrap.shorten(error["msg"].removeprefix("Value error, "), 300)
            raise ApiError(400, f"{param or 'The body'}: {reason}.", param=param) from None
        fields._ignored, fields._size = fields.vet(ignore=ignore), len(body)
        return fields

    @property
    def ignored(self) -> list[str]:
        """The names of the fields that were sent, and have no effect."""
        return self._ignored

    @property
    def size(self) -> int:
        """In bytes, as it was sent."""
        return self._size


class GenerationRequest(Body):
    """What the two endpoints share: OpenAI's fields, and from `top_k` on, vLLM's additions."""

    model: str | None = None
    max_tokens: Length = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    seed: Annotated[Whole, Field(ge=-(2**63), lt=2**64)] | None = None
    n: Annotated[Whole, Field(ge=1, le=128)] | None = None
    stop: Any = None  # SamplingParams checks it
    presence_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    frequency_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    logit_bias: dict[TokenId, Bias] | None = None
    response_format: ResponseFormat | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    top_k: Annotated[Whole, Field(ge=-1)] | None = None
    min_p: Annotated[float, Field(ge=0, le=1)] | None = None
    repetition_penalty: Annotated[float, Field(ge=0.01, le=100)] | None = None
    ignore_eos: bool | None = None
    cache_salt: Salt | None = None
    explain_cache: bool | None = None  # Kestrel's own

    @field_validator("logit_bias", mode="before")
    @classmethod
    def _few_enough(cls, biases: Any) -> Any:
        """Before the items are read, since each bad one costs an error."""
        if isinstance(biases, dict) and len(biases) > MAX_BIASES:
            raise ValueError(f"The limit is {MAX_BIASES:,} tokens")
        return None if biases == [] else biases  # an empty map, as PHP and Lua write it

    @property
    def replies(self) -> int:
        """How many the engine must write."""
        return self.n or 1

    @property
    def has_grammar(self) -> bool:
        return self.response_format is not None

    def prompts(self) -> list[Prompt]:
        raise NotImplementedError

    def params(self, context: int, defaults: Mapping[str, Any]) -> list[SamplingParams]:
        """One for each of a prompt's `n` choices. With one seed, they would all be the same."""
        sent = {name: value for name in AS_THEY_ARE if (value := getattr(self, name)) is not None}
        given = {"max_tokens": context, **defaults} | sent | self._length_and_logprobs()
        if self.top_p == 0:  # OpenAI allows it: the likeliest token is always kept
            given |= {"top_p": 1, "temperature": 0}
        if self.logit_bias:
            given["logit_bias"] = {int(token): bias for token, bias in self.logit_bias.items()}
        with ApiError.blaming("stop"):  # the rest are checked above
            first = SamplingParams(**given)
        if self.response_format:
            with ApiError.blaming("response_format"):
                first = replace(first, json_schema=self.response_format.wanted())
        seeds = [None if self.seed is None else self.seed + i for i in range(self.n or 1)]
        return [first.with_seed(seed) for seed in seeds]

    def _length_and_logprobs(self) -> dict[str, Any]:
        raise NotImplementedError


class ChatCompletionRequest(GenerationRequest, ReasoningFields):
    """The body of a request to /v1/chat/completions."""

    messages: Annotated[Items[Message], Field(min_length=1)]
    max_completion_tokens: Length = None
    logprobs: bool | None = None
    top_logprobs: Annotated[Whole, Field(ge=0, le=MAX_TOP)] | None = None
    tools: Annotated[Items[Tool], Field(max_length=MAX_TOOLS)] | None = None
    tool_choice: Literal["none", "auto", "required"] | Tool | SomeTools | None = None
    parallel_tool_calls: bool | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    add_generation_prompt: bool | None = None
    continue_final_message: bool | None = None

    @field_validator("top_logprobs")
    @classmethod
    def _needs_logprobs(cls, count: int | None, about: Any) -> int | None:
        if count and not about.data.get("logprobs"):
            raise ValueError("Send logprobs: true with it")
        return count

    @field_validator("tool_choice", mode="wrap")
    @classmethod
    def _among_the_tools(cls, given: Any, parse: Any, about: Any) -> Any:
        try:
            choice = parse("required" if given == "any" else given)  # Mistral's word
        except ValidationError:
            named = '{"type": "function", "function": {"name": ...}}'
            raise ValueError(f'Send "none", "auto", "required" or {named}') from None
        names = {tool.function.name for tool in about.data.get("tools") or ()}
        if not _names_in(choice) <= names or (choice == "required" and not names):
            raise ValueError("It asks for a tool that is not in tools")
        return choice

    @field_validator("continue_final_message")
    @classmethod
    def _not_a_new_turn_too(cls, continues: bool | None, about: Any) -> bool | None:
        if continues and about.data.get("add_generation_prompt"):
            raise ValueError("Send add_generation_prompt: false with it")
        return continues

    @property
    def has_grammar(self) -> bool:
        return super().has_grammar or bool(self.tools)

    @property
    def calls_are_optional(self) -> bool:
        choice = self.tool_choice
        return (choice.allowed_tools.mode if isinstance(choice, SomeTools) else choice) in (
            None,
            "auto",
        )

    @property
    def may_call_several(self) -> bool:
        return self.parallel_tool_calls is not False and not isinstance(self.tool_choice, Tool)

    def callable_functions(self) -> list[Function]:
        """Those that the reply may call."""
        functions = [tool.function for tool in self.tools or () if self.tool_choice != "none"]
        if isinstance(self.tool_choice, Tool | SomeTools):
            names = _names_in(self.tool_choice)
            return [each for each in functions if each.name in names]
        return functions

    def prompts(self) -> list[Prompt]:
        return [self.chat()]

    def chat(self) -> Chat:
        """With the tool choice "none", the model is not told of the tools."""
        tools = [tool.plain() for tool in self.tools or () if self.tool_choice != "none"]
        keywords = asked.for_template() if (asked := self.thinking_asked()) else {}
        if self.add_generation_prompt is False:
            keywords["add_generation_prompt"] = False
        if self.continue_final_message or self.messages[-1].prefix or self.messages[-1].partial:
            keywords["continue_final_message"] = True
        keywords |= self.chat_template_kwargs or {}
        with ApiError.blaming("chat_template_kwargs"):
            return Chat([each.plain() for each in self.messages], tools, keywords)

    def _length_and_logprobs(self) -> dict[str, Any]:
        wanted = {"logprobs": bool(self.logprobs), "top_logprobs": self.top_logprobs or 0}
        limit = self.max_completion_tokens or self.max_tokens
        return wanted | ({"max_tokens": limit} if limit else {})


def _names_in(choice: object) -> set[str]:
    tools = choice.allowed_tools.tools if isinstance(choice, SomeTools) else [choice]
    return {tool.function.name for tool in tools if isinstance(tool, Tool)}


class CompletionRequest(GenerationRequest):
    prompt: Any  # the engine's intake checks each one
    max_tokens: Annotated[Whole, Field(ge=0)] | None = None
    logprobs: Annotated[Whole, Field(ge=0, le=MAX_TOP)] | None = None  # how many others to list
    echo: bool | None = None

    @property
    def replies(self) -> int:
        return len(self._unchecked_prompts) * super().replies

    @property
    def _unchecked_prompts(self) -> list[Any]:
        several = isinstance(self.prompt, list) and self.prompt and type(self.prompt[0]) is not int
        return self.prompt if several else [self.prompt]

    def prompts(self) -> list[Prompt]:
        """A string, a list of token ids, or a list of either."""
        for prompt in (prompts := self._unchecked_prompts):
            if not isinstance(prompt, str) and not (
                isinstance(prompt, list) and all(type(token) is int for token in prompt)
            ):
                message = "A prompt is a string or a list of token ids. Send one, or a list."
                raise ApiError(400, message, param="prompt")
        return list(prompts)

    def _length_and_logprobs(self) -> dict[str, Any]:
        wanted = self.logprobs is not None
        return {
            "max_tokens": 16 if self.max_tokens is None else self.max_tokens,
            "logprobs": wanted,
            "top_logprobs": self.logprobs or 0,
            "prompt_logprobs": bool(wanted and self.echo) or self.max_tokens == 0,
        }
