"""What clients send beyond a plain chat: other servers' fields, scores, penalties and schemas."""

import json
from typing import Annotated, Literal

import openai
import pydantic
import pytest
from openai.types.chat import ChatCompletion
from serving import CHAT, HELLO, OLD_ENDPOINT, site
from support import sentencepiece, with_generation, with_template

from kestrel import SamplingParams

pytestmark = OLD_ENDPOINT


@pytest.fixture(scope="module")
def s(talker):
    with site(talker, ignore_fields=["our_tag"]) as made:
        yield made


def test_a_name_and_template_keywords_reach_the_template(talker, tmp_path):
    template = "{{ messages[0].name }}{{ ' plain' if enable_thinking is false else ' thinking' }}"
    with site(with_template(talker, tmp_path, template)) as s:
        extra = {"chat_template_kwargs": {"enable_thinking": False}}
        reply = s.chat([HELLO[0] | {"name": "Ann"}], extra_body=extra)
        assert (
            reply.choices[0].message.content
            == s.complete("Ann plain", max_tokens=6).choices[0].text
        )


def test_other_servers_fields_are_ignored_at_any_depth_and_logged_once(s, caplog):
    part = {"type": "text", "text": "Hello", "cache_control": {"type": "ephemeral"}}
    messages = [{"role": "user", "content": [part], "id": "m1", "x\nforged": 1}]
    extra = {"cache_prompt": True, "use_beam_search": False, "our_tag": 7}
    extra["stream_options"] = {"continuous_usage_stats": True}
    for _ in range(2):
        assert s.chat(messages, extra_body=extra).choices == s.chat().choices
    named = [record.args[0] for record in caplog.records]
    nested = ["cache_control", "id", "x\nforged", "continuous_usage_stats"]
    assert sorted(named) == sorted([*nested, "cache_prompt", "use_beam_search", "our_tag"])
    assert "x\nforged" not in caplog.text
    with pytest.raises(openai.BadRequestError, match="Did you mean 'temperature'"):
        s.chat(extra_body={"temprature": 0})


def test_the_stream_helper_gives_each_logprob_once(s):
    options = {"n": 2, "seed": 1, "temperature": 1, "max_tokens": 5, "logprobs": True}
    options |= {"top_logprobs": 2, "model": "talker", "messages": HELLO}
    with s.client.chat.completions.stream(**options) as stream:
        choices = stream.until_done().current_completion_snapshot.choices
    whole = s.chat(**options).choices
    assert [c.logprobs.content for c in choices] == [c.logprobs.content for c in whole]
    assert [len(c.logprobs.content) for c in choices] == [5, 5]


@pytest.mark.parametrize("words", [2000, 130_000])
def test_a_prompt_past_the_context_has_openais_code(s, words):
    for ask in (s.complete, lambda text: s.chat([{"role": "user", "content": text}])):
        with pytest.raises(openai.BadRequestError) as refusal:
            ask("word " * words)
        assert refusal.value.code == "context_length_exceeded"


def test_a_chats_top_logprobs(s):
    expected = s.llm.chat(HELLO, SamplingParams(max_tokens=6, temperature=0, top_logprobs=3))
    body = {"messages": HELLO, "max_tokens": 6, "temperature": 0, "logprobs": True}
    reply = ChatCompletion.model_validate_json(s.raw("POST", CHAT, body | {"top_logprobs": 3})[1])
    found = [
        [(top.token, top.logprob) for top in token.top_logprobs]
        for token in reply.choices[0].logprobs.content
    ]
    decode = s.llm.tokenizer.decode
    assert found == [[(decode([t]), x) for t, x in top.items()] for top in expected.top_logprobs]


@pytest.mark.parametrize("max_tokens", [0, 3])
def test_echo_scores_the_prompt(s, max_tokens):
    text, how = "The 🦅 flew", {"echo": True, "logprobs": 1, "max_tokens": max_tokens}
    params = {"temperature": 0, "logprobs": True, "prompt_logprobs": True, "top_logprobs": 1}
    [right] = s.llm.generate(text, SamplingParams(max_tokens=max_tokens, **params))
    reply = s.complete([text, "Hi"], **how)
    choice, scores = reply.choices[0], reply.choices[0].logprobs
    assert (choice.text, choice.finish_reason) == (text + right.text, "length")
    assert scores.token_logprobs == right.prompt_logprobs + right.logprobs
    best = [max(top.values()) for top in (right.prompt_top_logprobs + right.top_logprobs)[1:]]
    assert [top and max(top.values()) for top in scores.top_logprobs] == [None, *best]
    flew = scores.tokens.index(" flew")
    assert (scores.text_offset[:2], scores.text_offset[flew]) == ([0, 3], 5)
    assert reply.usage.completion_tokens == 2 * max_tokens
    chunks = [chunk.choices[0] for chunk in s.complete(text, **how, stream=True)]
    assert "".join(chunk.text for chunk in chunks) == choice.text
    for name in ("token_logprobs", "text_offset", "top_logprobs"):
        assert [x for c in chunks for x in getattr(c.logprobs, name)] == getattr(scores, name)


def test_echo_of_token_ids_and_nothing_at_all(s):
    assert s.complete(s.llm.tokenizer.encode("Hi"), echo=True, max_tokens=0).choices[0].text == "Hi"
    [choice] = s.complete(max_tokens=0).choices
    assert (choice.text, choice.logprobs, choice.finish_reason) == ("", None, "length")


def test_sentencepiece_tokens_keep_their_spaces(tmp_path):
    with site(sentencepiece(tmp_path)) as s:
        how = {"logit_bias": {s.llm.tokenizer.id_of("▁sky"): 100}, "max_tokens": 2, "n": 2}
        for choice in s.complete("blue", logprobs=0, **how).choices:
            assert (choice.text, choice.logprobs.tokens) == (" sky sky", [" sky", " sky"])
        assert [c.message.content for c in s.chat(**how).choices] == ["sky sky"] * 2


@pytest.mark.parametrize(
    "rule",
    [
        {"presence_penalty": -2},
        {"frequency_penalty": -2},
        {"repetition_penalty": 0.2},
        {"min_p": 0.6},
        {"logit_bias": {77: 100}},
    ],
    ids=str,
)
def test_a_rule_is_honoured(s, rule):
    how = {"max_tokens": 60, "seed": 5, "temperature": 0.3}
    ruled, plain = s.llm.generate(
        [HELLO] * 2, [SamplingParams(**how, **rule), SamplingParams(**how)]
    )
    assert s.chat(**how, extra_body=rule).choices[0].message.content == ruled.text != plain.text


class Wing(pydantic.BaseModel):
    side: Literal["left", "right"]
    feathers: Annotated[int, pydantic.Field(ge=0, le=30)]


class Bird(pydantic.BaseModel):
    name: Annotated[str, pydantic.Field(max_length=8)]
    wing: Wing | None
    flies: bool


def test_parse_gives_the_clients_own_type_streamed_or_not(s):
    how = {"model": "talker", "messages": HELLO, "response_format": Bird, "seed": 0, "n": 6}
    birds = [c.message.parsed for c in s.client.chat.completions.parse(**how).choices]
    assert {type(bird) for bird in birds} == {Bird} and len({b.name for b in birds}) > 3
    with s.client.chat.completions.stream(**how) as stream:
        final = stream.get_final_completion()
    assert [choice.message.parsed for choice in final.choices] == birds
    assert s.chat([*HELLO, final.choices[0].message.model_dump(warnings=False), *HELLO]).choices


def test_json_mode_gives_an_object(s):
    close = {s.llm.tokenizer.id_of("}"): 100}
    [choice] = s.chat(response_format={"type": "json_object"}, logit_bias=close).choices
    assert (json.loads(choice.message.content), choice.finish_reason) == ({}, "stop")


HI = {"role": "assistant", "content": "Hi"}


@pytest.mark.parametrize(
    "extra",
    [
        *({"reasoning_effort": "none"}, {"reasoning": {"enabled": False}}, {"verbosity": "medium"}),
        *({"thinking": {"type": "disabled"}}, {"think": False}, {"reasoning_format": "auto"}),
        *({"max_tokens": 6.0, "top_k": 0.0, "n": 1.0}, {"logit_bias": []}, {"n_predict": -1}),
        *({"max_tokens": -1, "max_completion_tokens": 6}, {"continue_final_message": False}),
        {"messages": [{"role": "user", "content": ["Hello"]}]},
        {"messages": [{"role": "user", "content": [{"type": "input_text", "text": "Hello"}]}]},
    ],
    ids=str,
)
def test_what_clients_really_send_gets_the_plain_answer(s, extra):
    assert s.chat(extra_body=extra).choices == s.chat().choices


@pytest.mark.parametrize(
    ("sent", "content"),
    [
        ({"content": None, "reasoning_content": "Hm.", "refusal": None}, ""),
        ({"content": [{"type": "refusal", "refusal": "No."}]}, "No."),
        (
            {"content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Hi"}]},
            "Hi",
        ),
        ({"reasoning_text": "Hm.", "annotations": [], "provider_specific_fields": {}}, "Hi"),
    ],
    ids=range(4),
)
def test_an_earlier_reply_as_clients_send_it_back(s, sent, content):
    plain = s.chat([*HELLO, HI | {"content": content}, *HELLO])
    assert s.chat([*HELLO, HI | sent, *HELLO]).choices == plain.choices


def test_going_on_from_a_message_is_a_completion_of_that_text(s):
    extra = {"continue_final_message": True, "add_generation_prompt": False}
    [expected] = s.complete(s.llm.tokenizer.render_chat(HELLO) + "Hi", max_tokens=6).choices
    assert s.chat([*HELLO, HI], extra_body=extra).choices[0].message.content == expected.text


def test_the_bytes_of_tokens_join_into_the_text(s):
    ids = s.llm.tokenizer.encode("A 鷹 🦅")
    s.director.script = ids
    try:
        body = {"messages": HELLO, "max_tokens": len(ids), "logprobs": True, "top_logprobs": 20}
        body["logit_bias"] = {"5": 0}  # so that the scores are the model's, and not the script's
        scores = json.loads(s.raw("POST", CHAT, body)[1])["choices"][0]["logprobs"]["content"]
    finally:
        s.director.reset()
    assert b"".join(bytes(each["bytes"]) for each in scores).decode() == "A 鷹 🦅"
    assert all(top["bytes"] is not None for each in scores for top in each["top_logprobs"])
    echoed = s.complete("é鷹", echo=True, logprobs=0, max_tokens=0).choices[0].logprobs.tokens
    assert "".join(echoed).replace("bytes:", "") == r"é\xe9\xb7\xb9"


def test_a_long_echo_is_streamed_in_pieces_that_add_up(s):
    how = {"prompt": "word " * 150, "echo": True, "logprobs": 2, "max_tokens": 0}
    [whole], chunks = (
        s.complete(**how).choices,
        [c.choices[0] for c in s.complete(**how, stream=True)],
    )
    assert [(len(c.logprobs.tokens), c.finish_reason) for c in chunks] == [
        *((64, None), (64, None), (23, "length"))
    ]
    assert "".join(chunk.text for chunk in chunks) == whole.text
    for name in ("token_logprobs", "text_offset", "top_logprobs"):
        assert [x for c in chunks for x in getattr(c.logprobs, name)] == getattr(
            whole.logprobs, name
        )


def test_the_models_own_defaults_fill_what_a_request_leaves_out(talker, tmp_path):
    own = {"temperature": 0.4, "top_k": 5, "top_p": 0.9, "repetition_penalty": 1.3}
    folder = with_generation(talker, tmp_path, **own, do_sample=True, max_new_tokens=7)
    with site(folder) as s:
        for sent in ({}, {"temperature": 1.5, "top_k": 0, "max_tokens": 9}):
            reply = json.loads(s.raw("POST", CHAT, {"messages": HELLO, "seed": 1} | sent)[1])
            params = SamplingParams(**own | {"max_tokens": 7, "seed": 1} | sent)
            assert reply["choices"][0]["message"]["content"] == s.llm.chat(HELLO, params).text
