"""Recognise one record of a log, in any of the shapes that chat data is published in (day 25)."""

import json
import re
import reprlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from kestrel.base.jsonl import leaves
from kestrel.base.rounding import is_whole
from kestrel.serve.providers import body_of, is_row

EXAMPLE = '{"prompt": "Hello"} or {"messages": [{"role": "user", "content": "Hello"}]}'
ROLES = {name: name for name in ("system", "user", "assistant", "tool")} | {"developer": "system"}
OTHER_ROLES = {
    **dict.fromkeys(("human", "prompter"), "user"),
    **dict.fromkeys(("gpt", "chatgpt", "bard", "bing", "bot", "ai", "model"), "assistant"),
    "function_call": "assistant",
    **dict.fromkeys(("observation", "function", "function_response", "ipython"), "tool"),
}
# The first of these that a record has is its chat. Many also repeat its opening, as "prompt".
CHATS = "messages", "conversations", "conversation", "chosen", "prompt", "input"
TOKEN_IDS = "prompt_token_ids", "input_ids"
SYSTEM = "system", "system_prompt", "instructions"
PARTS = "instruction", "question", "input", "context"  # of one turn, as in Alpaca and Dolly
SWITCHES = "add_generation_prompt", "continue_final_message"
NOT_OF_A_PROMPT = {  # replies, labels and settings, which may well be text
    *("output", "response", "completion", "answer", "chosen", "rejected", "target", "label"),
    *("id", "custom_id", "model", "category", "source", "language", "user", "metadata"),
    *("stop", "tool_choice", "response_format", "cache_salt", "hash_ids", "timestamp"),
}

Chat = list[dict[str, Any]]


@dataclass(frozen=True)
class Record:
    prompt: str | Chat | tuple[int, ...]
    tools: list[Any] | None = None
    cache_salt: str | None = None
    keywords: dict[str, Any] | None = None  # for the chat template
    unread: tuple[str, ...] = ()  # fields that hold text, and are not known to be of a reply

    @property
    def continues(self) -> bool:
        return bool(self.keywords and self.keywords.get("continue_final_message"))


def is_record(value: Any) -> bool:
    """Whether a file that is this one value is a single record, and not a list of them."""
    if isinstance(value, list):
        return bool(value) and (_is_message(value[0]) or _is_token_id(value[0]))
    return is_row(value) or bool(_lowered(value).keys() & {*CHATS, *TOKEN_IDS})


def read_record(value: Any) -> list[Record]:
    """One for each of its prompts. Fields are taken out as they are read, to see what is left."""
    if isinstance(value, str | list):
        value = {"prompt": value}
    fields = _lowered(body_of(value) if is_row(value) else value)
    if not isinstance(salt := fields.get("cache_salt"), str | None):
        raise ValueError(f"cache_salt must be a string, not {reprlib.repr(salt)}.")
    if name := next((key for key in TOKEN_IDS if fields.get(key) is not None), None):
        return [Record(_token_ids(fields[name], name), None, salt)]  # they are the whole prompt
    tools, keywords, prompts = _tools(fields), _keywords(fields), _prompts(fields)
    unread = [
        name
        for name, rest in fields.items()
        if name not in NOT_OF_A_PROMPT and not all(_is_in(text, prompts) for text in _texts(rest))
    ]
    if tools and not all(isinstance(prompt, list) for prompt in prompts):
        unread.append("tools")
    return [Record(prompt, tools, salt, keywords, tuple(unread)) for prompt in prompts]


def _prompts(fields: dict[str, Any]) -> list[Any]:
    """A text with a system prompt or other parts beside it is a user's turn."""
    chat: Chat | None = None
    if name := next((key for key in CHATS if isinstance(fields.get(key), list)), None):
        given = fields.pop(name)
        if name == "prompt" and given and not isinstance(given[0], dict):
            each = [given] if _is_token_id(given[0]) else given
            return [x if isinstance(x, str) and x else _token_ids(x, name) for x in each]
        chat = [_message(item) for item in given]
    elif wrong := next((key for key in CHATS[:3] if fields.get(key) is not None), None):
        raise ValueError(
            f'"{wrong}" is {reprlib.repr(fields[wrong])}. Give it some chat: {EXAMPLE}.'
        )
    before = [_message({"role": "system", "content": text}) for text in _take(fields, SYSTEM)]
    if chat is not None:
        return [[each for each in before if each not in chat[:1]] + chat if chat else chat]
    if (text := fields.pop("prompt", None)) is not None and not (isinstance(text, str) and text):
        raise ValueError(f'"prompt" is {reprlib.repr(text)}. Give it some text: {EXAMPLE}.')
    if text:  # some data sets keep the parts, and the prompt that was made of them
        before = [each for each in before if each["content"] not in text]
    parts = [part for part in map(_text, _take(fields, PARTS)) if part not in (text or "")]
    before += _history(fields.pop("history", None) or [])
    if not (text or parts):
        raise ValueError(f'it needs either "prompt" or "messages", as in {EXAMPLE}.')
    if not (before or parts):
        return [text]
    return [[*before, {"role": "user", "content": "\n\n".join(filter(None, [text, *parts]))}]]


def _history(turns: Any) -> Chat:
    """Messages, or Alpaca's pairs of a question and its answer."""
    chat = []
    for turn in turns if isinstance(turns, list) else [turns]:
        if isinstance(turn, list) and len(turn) == 2:
            pair = zip(("user", "assistant"), turn, strict=True)
            chat += [{"role": role, "content": _text(text)} for role, text in pair]
        else:
            chat.append(_message(turn))
    return chat


def _tools(fields: dict[str, Any]) -> list[Any] | None:
    tools: list[Any] = []
    for name in ("tools", "functions"):
        if not isinstance(listed := _parsed(fields.pop(name, None) or []), list):
            raise ValueError(f"{name} must be a list, not {reprlib.repr(listed)}.")
        tools += (
            listed if name == "tools" else [{"type": "function", "function": f} for f in listed]
        )
    return tools if tools and fields.get("tool_choice") != "none" else None


def _keywords(fields: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(given := fields.pop("chat_template_kwargs", None) or {}, dict):
        raise ValueError(f"chat_template_kwargs must be an object, not {reprlib.repr(given)}.")
    return {name: fields[name] for name in SWITCHES if fields.get(name) is not None} | given


def _is_token_id(value: Any) -> bool:
    return type(value) is int or (type(value) is float and is_whole(value))


def _token_ids(ids: Any, name: str) -> tuple[int, ...]:
    sound = isinstance(ids, list) and all(_is_token_id(n) and 0 <= n <= sys.maxunicode for n in ids)
    if not (sound and ids):
        raise ValueError(f"{name} must be a list of token ids, not {reprlib.repr(ids)}.")
    return tuple(map(int, ids))


def _is_message(value: Any) -> bool:
    return _first(_lowered(value), ("role", "from")) is not None


def _message(message: Any) -> dict[str, Any]:
    fields = _lowered(message)
    name = str(_first(fields, ("role", "from"))).strip().lower()
    if (role := ROLES.get(name) or OTHER_ROLES.get(name)) is None:
        raise ValueError(f"{reprlib.repr(message)} needs a role: {', '.join(ROLES)}.")
    content, calls = _first(fields, ("content", "value", "text")), fields.get("tool_calls")
    if call := fields.get("function_call"):
        calls = [{"type": "function", "function": call}]
    plain: dict[str, Any] = {"role": role, "content": _text(content or "" if calls else content)}
    kept = "name", "tool_call_id", "reasoning", "reasoning_content"
    plain |= {key: fields[key] for key in kept if fields.get(key)}
    return plain | ({"tool_calls": _calls(calls)} if calls else {})


def _texts(value: Any) -> Iterator[str]:
    """The strings in a value that are more than a word."""
    return (
        x for x in leaves(value) if isinstance(x, str) and not re.fullmatch(r"[!-~]*", x.strip())
    )


def _is_in(text: str, prompts: list[Any]) -> bool:
    chats = [[{"content": p}] if isinstance(p, str) else p for p in prompts if type(p) is not tuple]
    return any(text in message["content"] for chat in chats for message in chat)


def _take(fields: dict[str, Any], names: Sequence[str]) -> list[Any]:
    return [value for name in names if (value := fields.pop(name, None))]


def _calls(calls: Any) -> list[Any]:
    """A log keeps a call's arguments as text. A template is given what that text says."""
    try:
        return [
            call | {"function": function | {"arguments": _parsed(function["arguments"])}}
            for call in calls
            for function in [call["function"]]
        ]
    except (TypeError, KeyError):
        raise ValueError(f"tool_calls is not in OpenAI's form: {reprlib.repr(calls)}.") from None


def _text(content: Any) -> str:
    if isinstance(content, list):
        texts = [part.get("text") if isinstance(part, dict) else part for part in content]
        if all(isinstance(text, str) for text in texts):
            return "\n".join(map(str, texts))  # as the server joins them
    if not isinstance(content, str):
        raise ValueError(f"a message's content must be text, not {reprlib.repr(content)}.")
    return content


def _parsed(value: Any) -> Any:
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(value)
    return value


def _lowered(value: Any) -> dict[str, Any]:
    return {key.lower(): item for key, item in value.items()} if isinstance(value, dict) else {}


def _first(fields: Mapping[str, Any], names: Sequence[str]) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)
