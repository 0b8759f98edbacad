"""Read a row of any provider's batch file as a request in OpenAI's form (day 25).

A field that has no counterpart keeps its name, so that whoever checks the request can name it.
"""

import json
import re
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

from kestrel.base.rounding import is_whole

Json = dict[str, Any]
IDS = "custom_id", "key", "recordId", "id"
GEMINI_SETTINGS = {
    "max_output_tokens": "max_tokens",
    "stop_sequences": "stop",
    "candidate_count": "n",
}


def is_row(value: Any) -> bool:
    return isinstance(value, dict) and any(isinstance(value.get(key), dict) for key in BODIES)


def id_of(row: Json) -> str | None:
    """A spreadsheet makes a number of an id such as 7."""
    given = next((row[key] for key in IDS if row.get(key) is not None), None)
    if isinstance(given, float) and is_whole(given):
        given = int(given)
    return str(given) if type(given) in (str, int, float) else None


def body_of(row: Json) -> Json:
    """Of a value for which `is_row` holds."""
    key = next(key for key in BODIES if isinstance(row.get(key), dict))
    try:
        return BODIES[key](row[key])
    except (TypeError, LookupError, AttributeError, RecursionError):
        raise ValueError(f'its "{key}" is not a request in the usual form.') from None


def from_anthropic(params: Json) -> Json:
    """The server's /v1/messages uses this too."""
    body = {key: value for key, value in params.items() if key != "anthropic_version"}
    system = [{"role": "system", "content": text}] if (text := body.pop("system", None)) else []
    body["messages"] = system + [
        turn for each in _merged(body["messages"]) for turn in _turns(each)
    ]
    if body["messages"] and body["messages"][-1]["role"] == "assistant":
        body["continue_final_message"] = True
    if (body.get("thinking") or {}).get("display") == "omitted":
        body["include_reasoning"] = False
    output = {**(body.pop("output_config", None) or {})}
    if wanted := output.pop("format", None):
        body["response_format"] = {
            "type": wanted["type"],
            "json_schema": {"schema": wanted["schema"]},
        }
    if effort := output.pop("effort", None):  # unlike OpenAI's, it does not turn thinking on
        keywords = body.get("chat_template_kwargs") or {}
        body["chat_template_kwargs"] = {"reasoning_effort": effort} | keywords
    if output:
        body["output_config"] = output
    if "stop_sequences" in body:
        body["stop"] = body.pop("stop_sequences")
    if tools := body.get("tools"):
        body["tools"] = [_function(tool) if "input_schema" in tool else tool for tool in tools]
    if isinstance(choice := body.get("tool_choice"), dict) and "function" not in choice:
        body["tool_choice"] = _function(choice) if choice["type"] == "tool" else choice["type"]
        body["parallel_tool_calls"] = not choice.get("disable_parallel_tool_use")
    return body


def _function(tool: Json) -> Json:
    names = {"name": "name", "description": "description", "input_schema": "parameters"}
    names["strict"] = "strict"
    return {"type": "function", "function": {names[k]: tool[k] for k in names if k in tool}}


def _blocks(content: str | list[Json] | None) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _merged(messages: list[Json]) -> Iterator[Json]:
    """Messages in a row from one role are one turn."""
    for _, (first, *more) in groupby(messages, lambda message: message["role"]):
        blocks = [block for each in (first, *more) for block in _blocks(each["content"])]
        yield first | {"content": blocks} if more else first


def _turns(message: Json) -> Iterator[Json]:
    """Anthropic's message holds calls and their results as blocks, among its text."""
    if not isinstance(blocks := message["content"], list):
        yield message
        return
    calls, rest = [], []
    for block in blocks:
        if block.get("type") == "tool_result":
            content = block.get("content")
            if block.get("is_error"):  # a chat has no such flag
                content = _blocks("Error:") + _blocks(content)
            yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": content}
        elif block.get("type") == "tool_use":
            function = {"name": block["name"], "arguments": json.dumps(block["input"])}
            calls.append({"id": block["id"], "type": "function", "function": function})
        elif block.get("type") != "redacted_thinking":
            rest.append(block)
    if calls or rest:
        yield message | {"content": rest} | ({"tool_calls": calls} if calls else {})


def _from_gemini(request: Json) -> Json:
    body = _in_snake_case(request)
    body.pop("safety_settings", None)
    turns = [(each.get("role", "user"), each) for each in body.pop("contents")]
    if system := body.pop("system_instruction", None):
        turns.insert(0, ("system", system))
    body["messages"] = [
        {"role": "assistant" if role == "model" else role, "content": _parts(content)}
        for role, content in turns
    ]
    for name, value in _in_snake_case(body.pop("generation_config", None) or {}).items():
        body[GEMINI_SETTINGS.get(name, name)] = value
    if body.get("response_mime_type") in ("application/json", "text/plain"):
        kind = "text" if body.pop("response_mime_type") == "text/plain" else "json_object"
        body["response_format"] = {"type": kind, "schema": body.pop("response_json_schema", None)}
    return body


def _parts(content: Json) -> list[Json]:
    parts = content["parts"] if isinstance(content["parts"], list) else [content["parts"]]
    return [{"type": "text"} | part for part in parts]


def _in_snake_case(fields: Json) -> Json:
    return {re.sub("(?=[A-Z])", "_", name).lower(): value for name, value in fields.items()}


BODIES: dict[str, Callable[[Json], Json]] = {
    "body": dict,  # OpenAI's, and Azure's, Mistral's and Together's
    "params": from_anthropic,
    "modelInput": from_anthropic,  # Bedrock's, for Anthropic's models
    "request": lambda body: _from_gemini(body) if "contents" in body else dict(body),
}
