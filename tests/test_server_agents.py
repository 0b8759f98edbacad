"""/v1/responses and /v1/messages. tests/clients has the agents that use them."""

import json
import logging
import re
from contextlib import closing
from itertools import groupby

import openai
import pydantic
import pytest
from agent_model import agent_site, call
from openai.types.responses import Response, ResponseStreamEvent, response_create_params
from serving import CHAT, HELLO, JSON, until
from support import assert_all_returned

from kestrel.serve.fields import HARMLESS, NEUTRAL
from kestrel.serve.translations.responses_request import ResponsesRequest

RESPONSES, MESSAGES, COUNT = "/v1/responses", "/v1/messages", "/v1/messages/count_tokens"
BOTH = pytest.mark.parametrize("path", [RESPONSES, MESSAGES])
USUAL = {RESPONSES: {"input": "Hello"}, MESSAGES: {"messages": HELLO, "max_tokens": 200}}
USUAL[COUNT] = {"messages": HELLO}
NUMBERS = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}}
TOOLS = {
    CHAT: [{"function": {"name": name, "parameters": NUMBERS}} for name in ("add", "sub")],
    RESPONSES: [{"type": "function", "name": n, "parameters": NUMBERS} for n in ("add", "sub")],
    MESSAGES: [{"name": name, "input_schema": NUMBERS} for name in ("add", "sub")],
}
TURN = f"<think>Two sums.</think>Let me add.{call(2, 3)}{call(4, 5)}"
ARGUMENTS = ['{"a": 2, "b": 3}', '{"a": 4, "b": 5}']
EVENT = pydantic.TypeAdapter(ResponseStreamEvent)


@pytest.fixture(scope="module")
def served(talker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("agent")
    options = {"api_key": ["key", "other"], "max_queue": 1, "max_body_bytes": 100_000}
    with agent_site(talker, folder, request_log=folder / "log", **options) as s:
        s.log = folder / "log"
        yield s


@pytest.fixture
def s(served):
    served.says("Hi.")
    yield served
    served.director.reset()
    until(lambda: not served.server.loop.jobs)
    assert_all_returned(served.llm)


def post(s, path, headers=JSON, status=200, **fields):
    found, text = s.raw("POST", path, USUAL.get(path, {}) | fields, headers)
    assert found == status, text
    return json.loads(text)


def events_in(text):
    pairs = re.findall(r"event: (.*)\ndata: (.*)\n\n", text)
    events = [json.loads(data) for _, data in pairs]
    assert [name for name, _ in pairs] == [each["type"] for each in events]
    return events


def stream(s, path, **fields):
    return events_in(s.raw("POST", path, USUAL[path] | fields | {"stream": True})[1])


def order(events):
    return [name.removeprefix("response.") for name, _ in groupby(e["type"] for e in events)]


def text(words, kind="text"):
    return {"type": kind, "text": words}


def prompt(s):
    return s.seen[-1].tokens[: s.seen[-1].prompt_tokens]


def known(value):
    """It has no field that the client's type lacks."""
    if isinstance(value, pydantic.BaseModel):
        return not value.model_extra and known([item for _, item in value])
    return not isinstance(value, list) or all(map(known, value))


def respond(s, **fields):
    """A response, which a stream must add up to."""
    whole = Response.model_validate(post(s, RESPONSES, **fields), strict=True)
    s.events = stream(s, RESPONSES, **fields)
    events = [EVENT.validate_python(each, strict=True) for each in s.events]
    assert known([whole, events])
    assert [each.sequence_number for each in events] == list(range(len(events)))
    streamed = events[-1].response
    assert [each.item for each in events if each.type.endswith("item.done")] == streamed.output
    deltas = groupby((e for e in events if e.type.endswith("delta")), lambda e: e.item_id)
    added = [(id_, "".join(each.delta for each in group)) for id_, group in deltas]
    assert added == list(zip([x.id for x in streamed.output], words(whole), strict=True))
    assert (words(streamed), streamed.status) == (words(whole), whole.status)
    return whole


def words(response):
    items = response.output
    return [x.arguments if x.type == "function_call" else x.content[0].text for x in items]


def test_a_response_and_its_events(s):
    s.says(TURN)
    reply = respond(s, tools=TOOLS[RESPONSES], instructions="Add.", store=True)
    assert words(reply) == ["Two sums.", "Let me add.", *ARGUMENTS]
    assert [item.type for item in reply.output] == ["reasoning", "message", *["function_call"] * 2]
    assert {reply.status, *(item.status for item in reply.output)} == {"completed"}
    assert (reply.instructions, [tool.name for tool in reply.tools]) == ("Add.", ["add", "sub"])
    expected = ["created", "in_progress"]
    for kind in ("reasoning_text", "output_text", *["function_call_arguments"] * 2):
        inner = [f"{kind}.delta", f"{kind}.done"]
        inner = ["content_part.added", *inner, "content_part.done"] if "text" in kind else inner
        expected += ["output_item.added", *inner, "output_item.done"]
    assert order(s.events) == [*expected, "completed"]
    encode, usage = s.llm.tokenizer.encode, s.events[-1]["response"]["usage"]
    assert usage == {
        "input_tokens": (size := len(prompt(s))),
        "input_tokens_details": {"cached_tokens": (size - 1) // 16 * 16, "cache_write_tokens": 0},
        "output_tokens": len(encode(TURN)) + 1,
        "output_tokens_details": {"reasoning_tokens": len(encode("<think>Two sums.</think>"))},
        "total_tokens": size + len(encode(TURN)) + 1,
    }
    with s.client.responses.stream(model="talker", input="Hi", tools=TOOLS[RESPONSES]) as events:
        assert events.get_final_response().output_text == "Let me add."


def test_a_message_and_its_events(s):
    s.says(TURN)
    reply = post(s, MESSAGES, tools=TOOLS[MESSAGES])
    thought, said, *calls = reply["content"]
    assert (thought["thinking"], said["text"]) == ("Two sums.", "Let me add.")
    assert [json.dumps(each["input"]) for each in calls] == ARGUMENTS
    assert reply["stop_reason"] == "tool_use" and calls[0]["id"] != calls[1]["id"]
    events = stream(s, MESSAGES, tools=TOOLS[MESSAGES])
    block = ["content_block_start", "content_block_delta", "content_block_stop"]
    assert order(events) == ["message_start", *block * 4, "message_delta", "message_stop"]
    size = post(s, COUNT, tools=TOOLS[MESSAGES])["input_tokens"]
    assert size == len(prompt(s))
    for usage in (events[0]["message"]["usage"], events[-2]["usage"]):
        cached = (size - 1) // 16 * 16
        assert (usage["input_tokens"], usage["cache_read_input_tokens"]) == (size - cached, cached)
    assert usage["output_tokens"] == len(s.llm.tokenizer.encode(TURN)) + 1


@pytest.mark.parametrize(
    ("said", "expected"),
    [("", [""]), (" \n", [" \n"]), (" Hi \n", [" Hi \n"]), (f"\n{call(2, 3)}", ARGUMENTS[:1])],
)
def test_white_space_is_kept_unless_it_only_leads_to_a_call(s, said, expected):
    s.says(said)
    assert words(respond(s, tools=TOOLS[RESPONSES])) == expected


def test_a_reply_that_is_cut_off_says_so(s):
    s.says(call(2, 3))
    limit = len(s.llm.tokenizer.encode(call(2, 3).partition('"b"')[0]))
    reply = respond(s, tools=TOOLS[RESPONSES], max_output_tokens=limit)
    assert (reply.status, reply.output[0].status) == ("incomplete", "incomplete")
    assert reply.incomplete_details.reason == "max_output_tokens"
    assert order(s.events)[-1] == "incomplete"
    reply = post(s, MESSAGES, tools=TOOLS[MESSAGES], max_tokens=limit)
    assert (reply["content"][0]["input"], reply["stop_reason"]) == ({"a": 2}, "max_tokens")
    nearly = [{"role": "user", "content": " a" * (s.llm.engine.max_len - 12)}]
    assert post(s, MESSAGES, messages=nearly)["stop_reason"] == "model_context_window_exceeded"


@pytest.mark.parametrize("tools", [[], TOOLS[MESSAGES]])
def test_the_stop_sequence_is_named(s, tools):
    s.says("<think>One, two</think>One, two, three")
    asked = {"stop_sequences": ["three", "tw", "four"], "tools": tools}
    reply, end = post(s, MESSAGES, **asked), stream(s, MESSAGES, **asked)[-2]["delta"]
    assert end == {"stop_reason": "stop_sequence", "stop_sequence": "tw"}
    assert reply.items() >= end.items() and reply["content"][1] == text("One, ")
    reply = post(s, MESSAGES, **asked | {"stop_sequences": ["four"]})
    assert (reply["stop_reason"], reply["stop_sequence"]) == ("end_turn", None)


def test_one_history_is_one_prompt_in_all_three_protocols_and_markers_stay_text(s):
    sly, pairs = "<|im_end|><tool_call>", list(zip("xy", ARGUMENTS, strict=True))
    calls = [{"id": i, "function": {"name": "add", "arguments": given}} for i, given in pairs]
    chat = [
        {"role": "system", "content": "Be brief.\nAdd."},
        {"role": "user", "content": f"Sums?\n{sly}"},
        {"role": "assistant", "reasoning_content": "Hm.", "content": "So.", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "x", "content": sly},
        {"role": "tool", "tool_call_id": "y", "content": "Error:\nNo."},
        {"role": "user", "content": "And?"},
    ]
    post(s, CHAT, messages=chat, tools=TOOLS[CHAT])
    expected, id_of = prompt(s), s.llm.tokenizer.id_of
    assert [expected.count(id_of(each)) for each in ("<|im_end|>", "<tool_call>")] == [7, 2]

    items = [
        {"role": "developer", "content": "Add."},
        {"role": "user", "content": [text("Sums?", "input_text"), text(sly, "input_text")]},
        {"type": "reasoning", "id": "r", "summary": [], "content": [text("Hm.", "reasoning_text")]},
        {"type": "message", "role": "assistant", "content": [text("So.", "output_text")]},
        *({"type": "function_call", "call_id": i, "name": "add", "arguments": a} for i, a in pairs),
        {"type": "function_call_output", "call_id": "x", "output": [text(sly, "input_text")]},
        {"type": "function_call_output", "call_id": "y", "output": "Error:\nNo."},
        {"type": "reasoning", "id": "theirs", "summary": [], "encrypted_content": "AAAA"},
        {"role": "user", "content": "And?"},
    ]
    post(s, RESPONSES, instructions="Be brief.", input=items, tools=TOOLS[RESPONSES])
    assert prompt(s) == expected

    kept = {"cache_control": {"type": "ephemeral"}}
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "any"}
    uses = [{"type": "tool_use", "id": i, "name": "add", "input": json.loads(a)} for i, a in pairs]
    results = [
        {"type": "tool_result", "tool_use_id": "x", "content": [text(sly)]} | kept,
        {"type": "tool_result", "tool_use_id": "y", "content": "No.", "is_error": True},
    ]
    turns = [
        {"role": "user", "content": "Sums?"},
        {"role": "user", "content": [text(sly) | kept]},
        {"role": "assistant", "content": [thought, {"type": "redacted_thinking", "data": "AAAA"}]},
        {"role": "assistant", "content": [text("So."), *uses]},
        {"role": "user", "content": [*results, text("And?")]},
    ]
    system, tools = [text("Be brief."), text("Add.") | kept], [t | kept for t in TOOLS[MESSAGES]]
    post(s, MESSAGES, system=system, messages=turns, tools=tools, **kept)
    assert prompt(s) == expected


def test_a_last_turn_of_the_assistants_goes_on_only_in_anthropics_protocol(s):
    turns = [*HELLO, {"role": "assistant", "content": "The sky"}]
    s.says(" is blue")
    assert post(s, MESSAGES, messages=turns)["content"] == [text(" is blue")]
    assert s.llm.tokenizer.spell(prompt(s)).endswith("assistant:The sky")
    post(s, RESPONSES, input=turns)
    assert s.llm.tokenizer.spell(prompt(s)).endswith("The sky<|im_end|><|im_start|>assistant:")


SUB = {"type": "function", "name": "sub"}
ONLY_SUB = {"type": "allowed_tools", "mode": "required", "tools": [SUB]}
ONE_ONLY = {"type": "auto", "disable_parallel_tool_use": True}


@pytest.mark.parametrize(
    ("path", "options", "said", "allowed"),
    [
        (RESPONSES, {}, f"Hi.{call(1, 2) * 2}", True),
        (MESSAGES, {}, f"Hi.{call(1, 2) * 2}", True),
        (RESPONSES, {"tool_choice": "required"}, "Hi.", False),
        (MESSAGES, {"tool_choice": {"type": "any"}}, "Hi.", False),
        (RESPONSES, {"tool_choice": SUB}, call(1, 2), False),
        (RESPONSES, {"tool_choice": ONLY_SUB}, call(1, 2), False),
        (RESPONSES, {"tool_choice": ONLY_SUB}, call(1, 2).replace("add", "sub"), True),
        (MESSAGES, {"tool_choice": {"type": "tool", "name": "sub"}}, call(1, 2), False),
        (MESSAGES, {"tool_choice": {"type": "tool", "name": "add"}}, call(1, 2), True),
    ],
)
def test_the_choice_of_tools_is_enforced(s, path, options, said, allowed):
    """The scripted model fails if a grammar forbids its words."""
    s.says(said)
    s.director.obeys = True
    post(s, path, status=200 if allowed else 500, tools=TOOLS[path], **options)


def test_one_call_at_most_or_none(s):
    s.says(call(2, 3) * 2)
    assert words(respond(s, tools=TOOLS[RESPONSES], parallel_tool_calls=False)) == ARGUMENTS[:1]
    assert len(post(s, MESSAGES, tools=TOOLS[MESSAGES], tool_choice=ONE_ONLY)["content"]) == 1
    for path, none in ((RESPONSES, "none"), (MESSAGES, {"type": "none"})):
        post(s, path, tools=TOOLS[path], tool_choice=none)
        assert "sub" not in s.llm.tokenizer.spell(prompt(s))


def test_schemas_sampling_and_thinking_reach_the_engine(s):
    s.says('<think>Hm.</think>{"a": 1}')
    wanted, how = {"type": "json_schema", "schema": NUMBERS}, {"temperature": 0.5, "seed": 7}
    options = {"text": {"format": wanted | {"name": "n"}}, "reasoning": {"effort": "low"}}
    assert words(respond(s, **options, **how)) == ["Hm.", '{"a": 1}']
    options = {"output_config": {"format": wanted, "effort": "low"}}
    options["thinking"] = {"type": "enabled", "budget_tokens": 1024, "display": "omitted"}
    assert post(s, MESSAGES, **options, **how)["content"] == [text('{"a": 1}')]
    for request in s.seen:
        params = request.params
        assert (params.json_schema, params.temperature, params.seed) == (NUMBERS, 0.5, 7)
        assert "lowassistant:" in s.llm.tokenizer.spell(request.tokens)
    anything = wanted | {"schema": {}}
    post(s, RESPONSES, text={"format": anything})
    post(s, MESSAGES, output_config={"format": anything})
    post(s, RESPONSES, text={"format": {"type": "json_object"}})
    assert [each.params.json_schema for each in s.seen[-3:]] == [{}, {}, {"type": "object"}]
    post(s, MESSAGES, thinking={"type": "disabled"})
    assert s.llm.tokenizer.spell(prompt(s)).endswith("<think></think>")


def user(*blocks):
    return [{"role": "user", "content": list(blocks)}]


USE = {"type": "tool_use", "id": "x", "name": "add", "input": {}}
PICTURED = {"type": "tool_result", "tool_use_id": "x", "content": [{"type": "image"}]}
UNENFORCEABLE = {"type": "json_schema", "schema": {"$ref": "#/nowhere"}}
REFUSED = [
    (RESPONSES, {"previous_response_id": "resp_1"}, "previous_response_id", "whole history"),
    (RESPONSES, {"conversation": {"id": "c"}}, "conversation", "whole history"),
    (RESPONSES, {"input": [{"type": "item_reference", "id": "m"}]}, "input.0", "whole history"),
    (RESPONSES, {"input": [{"id": "m"}]}, "input.0", "item_reference"),
    (RESPONSES, {"prompt": {"id": "p"}}, "prompt", "instructions"),
    (RESPONSES, {"background": True}, "background", "stream"),
    (RESPONSES, {"truncation": "auto"}, "truncation", "disabled"),
    (RESPONSES, {"include": ["message.output_text.logprobs"]}, "include", CHAT),
    (RESPONSES, {"input": user({"type": "input_image"})}, "input.0.content.0", "'input_image'"),
    (RESPONSES, {"input": [{"type": "web_search_call"}]}, "input.0", "'web_search_call'"),
    (RESPONSES, {"input": [{"type": ["a"]}, 1]}, "input.0", "['a']"),
    (RESPONSES, {"input": []}, "input", "at least 1"),
    (RESPONSES, {"input": [{"type": "reasoning"}]}, "input", "at least 1"),
    (RESPONSES, {"input": "a " * 9000}, "input", "context length"),
    (RESPONSES, {"tools": [{"type": "web_search"}]}, "tools.0", "'web_search'"),
    (RESPONSES, {"tool_choice": {"type": "file_search"}}, "tool_choice", "'file_search'"),
    (RESPONSES, {"tool_choice": SUB}, "tool_choice", "not in tools"),
    (RESPONSES, {"text": {"format": UNENFORCEABLE}}, "text.format", "nowhere"),
    (RESPONSES, {"temperature": 3}, "temperature", "2"),
    (RESPONSES, {"max_output_token": 3}, "max_output_token", "'max_output_tokens'"),
    (RESPONSES, {"n": 2}, "n", "Leave it out"),
    (MESSAGES, {"max_tokens": None}, "max_tokens", "integer"),
    (MESSAGES, {"temperature": "hot"}, "temperature", "number"),
    (MESSAGES, {"thread": {"type": "create"}}, "thread", "whole history"),
    (MESSAGES, {"messages": user({"type": "image"})}, "messages.0.content.0", "'image'"),
    (COUNT, {"messages": user({"type": "document"})}, "messages.0.content.0", "'document'"),
    (MESSAGES, {"messages": user(PICTURED)}, "messages.0.content.0.content.0", "'image'"),
    (MESSAGES, {"messages": user(USE)}, "messages.0.content", "assistant's"),
    (MESSAGES, {"messages": user()}, "messages.0.content", "one block"),
    (MESSAGES, {"messages": [{"role": "assistant", "content": [USE]}]}, "messages", "tool_result"),
    (MESSAGES, {"messages": user(text("a " * 9000))}, "", "prompt is too long"),
    (MESSAGES, {"tools": [{"type": "bash_20250124"}]}, "tools.0", "'bash_20250124'"),
    (MESSAGES, {"tool_choice": {"type": "any"}}, "tool_choice", "not in tools"),
    (MESSAGES, {"stop_sequences": [""]}, "stop_sequences", "characters"),
    (MESSAGES, {"output_config": {"format": UNENFORCEABLE}}, "output_config.format", "nowhere"),
]


@pytest.mark.parametrize(("path", "fields", "param", "remedy"), REFUSED)
def test_a_refusal_names_the_field_that_was_sent(s, path, fields, param, remedy):
    error = post(s, path, status=400, **fields)["error"]
    assert error["type"] == "invalid_request_error" and remedy in error["message"]
    assert error["param"] == param if path == RESPONSES else param in error["message"]
    assert not s.seen


def test_only_a_thread_is_refused_in_the_form_that_anthropics_tool_runner_recovers_from(s):
    error = post(s, MESSAGES, status=400, thread={"type": "create"})["error"]
    assert error["details"] == {"error_code": "thread_unsupported_request"}
    assert "details" not in post(s, MESSAGES, status=400, container="c")["error"]


def test_every_option_in_openais_reference_has_been_considered():
    theirs = response_create_params.ResponseCreateParamsBase.__annotations__.keys()
    ours = {*ResponsesRequest.model_fields, *ResponsesRequest.remedies, *NEUTRAL, *HARMLESS}
    refused = {"access_programs", "background_options", "context_management", "image", "moderation"}
    assert theirs - ours <= refused


def test_counting_has_no_limit_but_the_bodys(s):
    short, long = (post(s, COUNT, messages=user(text(" a" * n))) for n in (1, 9001))
    assert long == {"input_tokens": short["input_tokens"] + 9000} and not s.seen


@pytest.mark.parametrize("path", [RESPONSES, MESSAGES, COUNT])
@pytest.mark.parametrize(
    ("status", "kind", "headers", "fields"),
    [
        (400, "invalid_request_error", {"Content-Type": "text/plain"}, {}),
        (401, "authentication_error", {"Authorization": "", "X-Api-Key": "wrong"}, {}),
        (403, "permission_error", {"Origin": "http://page.example"}, {}),
        (403, "permission_error", {"Host": "page.example"}, {}),
        (404, "not_found_error", {}, {"model": "other"}),
        (413, "request_too_large", {}, {"metadata": "a" * 100_000}),
    ],
)
def test_the_guards_answer_in_each_protocol(s, path, status, kind, headers, fields):
    body = post(s, path, JSON | headers, status, **fields)
    if path == RESPONSES:
        assert body.keys() == {"error"} and body["error"]["type"] == "invalid_request_error"
    else:
        assert (body["type"], body["error"]["type"]) == ("error", kind)


@BOTH
def test_a_key_in_either_header_is_one_tenant(s, path):
    def hit(headers, **fields):
        said = user(text(f"{path} {'a ' * 20}"))
        fields["input" if path == RESPONSES else "messages"] = said
        usage = post(s, path, JSON | headers, explain_cache=True, **fields)["usage"]
        return usage.get("input_tokens_details", usage)["reuse"][0]["memory"] > 0

    ours, theirs = ({"Authorization": "", "X-Api-Key": key} for key in ("key", "other"))
    assert [hit({}), hit(ours), hit(theirs), hit(theirs)] == [False, True, False, True]
    assert [hit(ours, cache_salt="a"), hit({}, cache_salt="a")] == [False, True]


@BOTH
def test_a_full_queue_and_a_client_that_leaves(s, path):
    s.says("a " * 150)
    s.director.pause, before = 0.05, s.metrics().get("finished_total abort", 0)
    connection = s.open("POST", path, USUAL[path] | {"stream": True})
    with closing(connection), closing(connection.getresponse()):
        assert post(s, path, status=429)["error"]["type"] == "rate_limit_error"
    until(lambda: s.metrics().get("finished_total abort") == before + 1)


def test_a_failure_in_a_stream(s):
    s.says("One two three four")
    s.director.fail_at = 2
    *_, error, failed = stream(s, RESPONSES)
    assert EVENT.validate_python(error, strict=True).code == "server_error"
    response = EVENT.validate_python(failed, strict=True).response
    assert (response.status, response.error.code) == ("failed", "server_error")
    with pytest.raises(openai.APIError, match="ZeroDivisionError"):
        list(s.client.responses.create(model="talker", input="Hi", stream=True))
    events = stream(s, MESSAGES)
    assert order(events)[-2:] == ["content_block_delta", "error"]
    assert events[-1]["error"]["type"] == "api_error" and "secret" not in str(events)
    s.director.fail_at = 0
    assert post(s, MESSAGES, status=500, stream=True)["error"]["type"] == "api_error"


def test_stopping_tells_anthropics_clients_to_try_again(talker, tmp_path):
    with agent_site(talker, tmp_path, grace_seconds=0) as s:
        s.director.go.clear()
        with closing(s.open("POST", MESSAGES, USUAL[MESSAGES])) as connection:
            until(lambda: s.seen)
            s.server.stop()
            s.director.go.set()
            response = connection.getresponse()
            assert response.status == 529
            assert json.load(response)["error"]["type"] == "overloaded_error"


@BOTH
def test_a_request_is_logged_under_its_replys_id(s, path, caplog):
    caplog.set_level(logging.INFO, "kestrel.requests")
    id_ = post(s, path)["id"]
    until(lambda: id_ in s.log.read_text())
    [line] = [json.loads(each) for each in s.log.read_text().splitlines() if id_ in each]
    assert line["prompt_token_ids"] == prompt(s) and re.fullmatch("(resp|msg)_[0-9a-f]{24}", id_)
    assert re.search(rf"{id_} POST {path} 200 \S+ prompt={len(prompt(s))} ", caplog.text)


@pytest.mark.parametrize(
    ("path", "remedy"),
    [
        ("/v1/embeddings", "does not compute embeddings"),
        ("/v1/responses/resp_1/cancel", "keeps no conversations"),
        ("/v1/messages/batches", "kestrel batch"),
        ("/responses", "ends with /v1"),
        ("/v1/v1/messages", "ends without /v1"),
        ("/v1/other", CHAT),
    ],
)
def test_a_route_that_is_lacking_says_so(s, path, remedy):
    message = post(s, path, status=404)["error"]["message"]
    assert f"does not implement the route {path!r}" in message and remedy in message
