"""What the server says, as the real client and OpenAI's own types read it."""

import json
import logging

import openai
import pytest
from openai.types import Completion, completion_create_params
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.chat import completion_create_params as chat_create_params
from openai.types.shared import ErrorObject
from serving import CHAT, HELLO, JSON, OLD_ENDPOINT, TEXT, site, until
from support import assert_all_returned

from kestrel import SamplingParams
from kestrel.serve.fields import HARMLESS, NEUTRAL
from kestrel.serve.protocol import ChatCompletionRequest, CompletionRequest

GREEDY = SamplingParams(max_tokens=6, temperature=0, logprobs=True)
END = 2
pytestmark = OLD_ENDPOINT


@pytest.fixture(scope="module")
def shared(talker):
    with site(talker, api_key="key", max_body_bytes=100_000) as made:
        yield made


@pytest.fixture
def s(shared):
    yield shared
    shared.director.reset()
    until(lambda: not shared.server.loop.jobs)
    assert_all_returned(shared.llm)


def exactly(kind, data):
    """Parse with OpenAI's type, allowing no coercion and no field that the type lacks."""

    def check(value):
        if isinstance(value, list):
            for item in value:
                check(item)
        elif isinstance(value, openai.BaseModel):
            assert not value.model_extra
            check([item for _, item in value])

    check(parsed := kind.model_validate(data, strict=True))
    return parsed


def error_of(status, reply):
    assert reply[0] == status, reply
    error = json.loads(reply[1])["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    return exactly(ErrorObject, error)


def streamed(chunks):
    return [chunk.choices[0].delta.content for chunk in chunks]


def test_a_chat_has_the_bits_of_the_engines_own(s):
    expected = s.llm.chat(HELLO, GREEDY)
    body = {"messages": HELLO, "max_tokens": 6, "temperature": 0, "logprobs": True}
    reply = exactly(ChatCompletion, json.loads(s.raw("POST", CHAT, body)[1]))
    [choice] = reply.choices
    assert (choice.message.content, choice.finish_reason) == (expected.text, "length")
    assert [token.logprob for token in choice.logprobs.content] == expected.logprobs
    usage = reply.usage
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (31, 6, 37)
    assert s.chat().choices[0].message.content == expected.text


def test_a_stream_is_the_same_reply_in_chunks(s):
    body = {"messages": HELLO, "max_tokens": 6, "temperature": 0, "logprobs": True, "stream": True}
    text = s.raw("POST", CHAT, body | {"stream_options": {"include_usage": True}})[1]
    *events, done, nothing = text.split("\n\n")
    assert (done, nothing) == ("data: [DONE]", "")
    objects = [json.loads(event.removeprefix("data: ")) for event in events]
    opening, *chunks, last = [exactly(ChatCompletionChunk, data) for data in objects]
    expected = s.llm.chat(HELLO, GREEDY)
    assert "".join(streamed(chunks)) == expected.text
    assert [c.choices[0].logprobs.content[0].logprob for c in chunks] == expected.logprobs
    [only] = opening.choices
    assert (only.delta.role, only.delta.content, only.logprobs) == ("assistant", "", None)
    assert [c.choices[0].delta.role for c in chunks] == [None] * 6
    assert [c.choices[0].finish_reason for c in chunks] == [None] * 5 + ["length"]
    assert [data["usage"] for data in objects[:-1]] == [None] * 7
    assert (last.choices, last.usage.completion_tokens) == ([], 6)
    assert len({(c.id, c.created) for c in [*chunks, last]}) == 1
    assert "usage" not in s.raw("POST", CHAT, body)[1]


def test_the_clients_stream_helper_and_its_own_message_as_history(s):
    s.director.script = [*s.llm.tokenizer.encode("Good morning"), END]
    with s.client.chat.completions.stream(model="talker", messages=HELLO) as stream:
        content = stream.get_final_completion().choices[0].message.content
    message = s.chat().choices[0].message
    assert content == message.content == "Good morning"
    s.director.reset()
    plain = s.chat([*HELLO, {"role": "assistant", "content": content}, *HELLO])
    for history in (message, message.model_dump()):
        assert s.chat([*HELLO, history, *HELLO]).choices == plain.choices


def test_each_form_of_prompt(s):
    texts = ["One", "Two and three"]
    ids = [s.llm.tokenizer.encode(text) for text in texts]
    expected = [result.text for result in s.llm.generate(texts, GREEDY)]
    for prompt, count in [(texts[0], 1), (ids[0], 1), (texts, 2), (ids, 2)]:
        reply = s.complete(prompt, max_tokens=6)
        assert [(c.index, c.text) for c in reply.choices] == list(enumerate(expected[:count]))
    assert (
        "".join(c.choices[0].text for c in s.complete("One", max_tokens=6, stream=True))
        == (expected[0])
    )
    body = {"prompt": "One", "logprobs": 0, "temperature": 0}
    [choice] = exactly(Completion, json.loads(s.raw("POST", TEXT, body)[1])).choices
    assert len(choice.logprobs.tokens) == 16  # OpenAI's default for this endpoint
    assert choice.logprobs.token_logprobs[:6] == s.llm.generate("One", GREEDY)[0].logprobs


def test_n_choices_differ_repeat_with_their_seed_and_count_the_prompt_once(s):
    reply = s.chat(n=3, temperature=1, seed=7)
    seeds = [SamplingParams(max_tokens=6, seed=seed) for seed in (7, 8, 9)]
    expected = [result.text for result in s.llm.generate([HELLO] * 3, seeds)]
    assert [c.message.content for c in reply.choices] == expected and len(set(expected)) == 3
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (31, 18)
    texts = ["", "", ""]
    for chunk in s.chat(n=3, temperature=1, seed=7, stream=True):
        texts[chunk.choices[0].index] += chunk.choices[0].delta.content
    assert texts == expected


def test_a_top_p_of_zero_keeps_the_likeliest_token(s):
    assert s.chat(temperature=2, top_p=0).choices == s.chat().choices


def test_text_parts_and_the_developer_role(s):
    parts = [{"type": "text", "text": "Be"}, {"type": "text", "text": "brief"}]
    plain = s.chat([{"role": "system", "content": "Be\nbrief"}, *HELLO])
    assert s.chat([{"role": "developer", "content": parts}, *HELLO]).choices == plain.choices


def test_a_tenant_hits_only_its_own_blocks(s):
    replies = [s.chat(extra_body={"cache_salt": salt}) for salt in "aba"]
    assert [r.usage.prompt_tokens_details.cached_tokens for r in replies] == [0, 0, 16]


def test_max_completion_tokens_alone_and_no_limit_at_all(s):
    reply = s.chat(max_tokens=openai.NOT_GIVEN, max_completion_tokens=3)
    assert (reply.usage.completion_tokens, reply.choices[0].finish_reason) == (3, "length")
    s.director.script = [100] * 300 + [END]
    reply = s.chat(max_tokens=None)
    assert (reply.usage.completion_tokens, reply.choices[0].finish_reason) == (301, "stop")


@pytest.mark.parametrize(
    ("pieces", "stop", "text"),
    [
        (["ř鷹🦅"], None, "ř鷹🦅"),
        (["go E", "N", "Dx"], "END", "go "),
        (["go E", "N"], ["END"], "go EN"),
        (["a\n\ndata: [DONE]\n\n\u2028b"], None, "a\n\ndata: [DONE]\n\n\u2028b"),
    ],
)
def test_text_arrives_whole_streamed_or_not(s, pieces, stop, text):
    s.director.script = [t for piece in pieces for t in s.llm.tokenizer.encode(piece)] + [END]
    assert "".join(streamed(s.chat(stop=stop, max_tokens=50, stream=True))) == text
    [choice] = s.chat(stop=stop, max_tokens=50).choices
    assert (choice.message.content, choice.finish_reason) == (text, "stop")


@pytest.mark.parametrize(
    ("option", "param"),
    [
        ({"frequency_penalty": 2.5}, "frequency_penalty"),
        ({"logit_bias": {"five": 1}}, "logit_bias"),
        ({"logit_bias": {"49152": 1}}, "logit_bias"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"response_format": {"type": "json_schema"}}, "response_format.json_schema"),
        ({"response_format": {"type": "json_object", "schema": {"type": 1}}}, "response_format"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tool_choice": "any"}, "tool_choice"),
        ({"extra_body": {"use_beam_search": True}}, "use_beam_search"),
        ({"extra_body": {"chat_template_kwargs": {"messages": []}}}, "chat_template_kwargs"),
        ({"stream_options": {"include_useage": True}}, "stream_options.include_useage"),
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "tools"),
        ({"reasoning_effort": "low"}, "reasoning_effort"),
        ({"extra_body": {"temprature": 0}}, "temprature"),
        ({"messages": [HELLO[0] | {"Name": "Ann"}]}, "messages.0.Name"),
        ({"messages": [HELLO[0] | {"images": ["aGk="]}]}, "messages.0.images"),
        ({"messages": [{"role": "user"}]}, "messages.0.content"),
        ({"messages": [{"role": "robot", "content": "4"}]}, "messages.0.role"),
        ({"messages": [{"role": "user", "content": [{"type": "file"}]}]}, "messages.0.content"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "user", "content": "word " * 2000}]}, "messages"),
        ({"temperature": 3}, "temperature"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"max_tokens": "5"}, "max_tokens"),
        ({"stop": [""]}, "stop"),
        ({"extra_body": {"cache_salt": ""}}, "cache_salt"),
    ],
)
def test_what_we_lack_or_cannot_read_is_a_400_that_names_it(s, option, param):
    with pytest.raises(openai.BadRequestError) as refusal:
        s.chat(**option, stream=True)
    assert (refusal.value.param, refusal.value.type) == (param, "invalid_request_error")


@pytest.mark.parametrize(
    "change",
    [{"prompt": p} for p in ("", [], [[]], [-1], [49152], [1, "a"], [1.0], HELLO, [HELLO], None)]
    + [{"max_tokens": -1}, {"logprobs": 21}, {"best_of": 2}, {"suffix": "."}, {"n": 0}],
)
def test_a_bad_completion(s, change):
    error = error_of(400, s.raw("POST", TEXT, {"prompt": "Hello"} | change))
    assert [error.param] == list(change)


def test_options_that_ask_for_nothing_change_nothing(s):
    idle = {name: values[0] for name, values in NEUTRAL.items()} | dict.fromkeys(HARMLESS, "x")
    assert s.chat(extra_body=idle | {"audio": None, "top_p": None}).choices == s.chat().choices


def test_every_option_in_openais_reference_has_been_considered():
    refused = {"audio", "moderation", "web_search_options"}
    for ours, theirs in [
        (ChatCompletionRequest, chat_create_params),
        (CompletionRequest, completion_create_params),
    ]:
        options = theirs.CompletionCreateParamsBase.__annotations__.keys()
        assert options - {*ours.model_fields, *NEUTRAL, *HARMLESS} <= refused


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b"\xff", b"[" * 50_000, b'{"prompt": "\\ud800"}', b'{"top_p": NaN}'],
    ids=lambda body: repr(body[:20]),
)
def test_a_body_that_is_not_a_request(s, body):
    assert error_of(400, s.raw("POST", TEXT, body)).type == "invalid_request_error"


def test_a_body_saved_on_windows_and_one_of_another_type(s):
    body = '\ufeff{\r\n"prompt": "Hello", "temperature": 0}\r\n'.encode()
    assert json.loads(s.raw("POST", TEXT, body)[1])["choices"][0]["text"] == (
        s.complete().choices[0].text
    )
    reply = s.raw("POST", TEXT, body, {"Content-Type": "text/plain"})
    assert "application/json" in error_of(400, reply).message


def test_a_large_body_is_refused_before_it_has_been_sent(s):
    assert (
        "100,000" in error_of(413, s.raw("POST", TEXT, None, {"Content-Length": "9" * 9})).message
    )
    error_of(413, s.raw("POST", TEXT, iter([b" " * 60_000] * 2), JSON))  # chunked: no length


def test_models_and_routes(s):
    assert [model.id for model in s.client.models.list()] == ["talker"]
    assert s.client.models.retrieve("talker").owned_by == "kestrel"
    with pytest.raises(openai.NotFoundError, match="model is 'talker'") as refusal:
        s.chat(model="another")
    assert refusal.value.code == "model_not_found"
    assert "/v1" in error_of(404, s.raw("POST", "/chat/completions", {})).message
    error_of(405, s.raw("GET", CHAT))


def test_only_health_needs_no_key(s):
    with s.connect("kez") as stranger, pytest.raises(openai.AuthenticationError):
        stranger.models.list()
    for header in ("", "key", "Basic key", "Bearer kéy"):
        for method, path in [("POST", CHAT), ("POST", TEXT), ("GET", "/metrics")]:
            reply = s.raw(method, path, None, {"Authorization": header})
            assert error_of(401, reply).code == "invalid_api_key"
    assert s.raw("GET", "/health", None, {"Authorization": ""}) == (200, '{"status":"ok"}')


@pytest.mark.parametrize(("stream", "token"), [(False, 0), (False, 3), (True, 0), (True, 3)])
def test_an_exception_in_the_engine_is_an_error_and_the_next_request_works(
    s, stream, token, caplog
):
    expected, s.director.fail_at, received = s.chat().choices, token, []
    with pytest.raises(openai.APIError, match="ZeroDivisionError") as failure:
        received.extend(s.chat(stream=stream))
    assert isinstance(failure.value, openai.InternalServerError) == (not stream or token == 0)
    assert len(received) == (1 + token if stream and token else 0)
    assert "a secret" in caplog.text and "a secret" not in str(failure.value)
    assert s.raw("GET", "/health")[0] == (200 if token else 503)  # at 0, every request fails
    s.director.reset()
    assert s.chat().choices == expected
    assert s.raw("GET", "/health")[0] == 200


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_hangs_up_stops_its_request(s, stream, caplog):
    s.director.pause, before = 0.02, s.metrics()
    body = {"prompt": "Hello", "max_tokens": 1000, "ignore_eos": True, "stream": stream, "n": 2}
    connection = s.open("POST", TEXT, body)
    until(lambda: s.metrics()["requests running"] == 2)
    connection.close()
    until(lambda: s.metrics()["requests running"] == 0)
    after = s.metrics()
    assert after["finished_total abort"] == before.get("finished_total abort", 0) + 2
    assert after["generated_tokens_total"] - before["generated_tokens_total"] < 1000
    assert after.get("http_errors_total 503") == before.get("http_errors_total 503")
    assert [r for r in caplog.records if r.levelno >= logging.WARNING] == []
