"""The OpenAI Agents SDK, pydantic-ai and Anthropic's client, against a real server."""

import asyncio
import json
import re
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import agents
import anthropic
import openai
import pydantic
import pydantic_ai
import pytest
from agent_model import agent_site, call
from anthropic.types import (
    ErrorResponse,
    Message,
    RawMessageStreamEvent,
    ThreadUnsupportedRequestErrorDetails,
    message_create_params,
)
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider
from serving import HELLO

from kestrel.serve.fields import HARMLESS
from kestrel.serve.translations.messages_request import MessagesRequest

agents.set_tracing_disabled(True)  # or else it sends every run to OpenAI

ROLE, QUESTION, ANSWER = "You add numbers.", "What is 2 + 3 + 4 + 5 + 6?", "It is twenty."
TURNS = (
    f"<think>Take them in pairs, and then add the two sums.</think>{call(2, 3)}{call(4, 5)}",
    f"Now the two sums, which are five and nine.{call(5, 9)}",
    f"<think>Only the six is left, so one more call will do.</think>And the six.{call(14, 6)}",
    ANSWER,
)
BLOCK = 16
STREAMING = pytest.mark.parametrize("streaming", [False, True], ids=["whole", "streamed"])


class Count(pydantic.BaseModel):
    birds: Annotated[int, pydantic.Field(ge=3, le=5)]


class Word(pydantic.BaseModel):
    is_bird: bool


def add(a: int, b: int) -> str:
    """Add two numbers."""
    return str(a + b)


@pytest.fixture(scope="module")
def served(talker, tmp_path_factory):
    """With one event loop, since the Agents SDK keeps its connections from run to run."""
    with (
        agent_site(talker, tmp_path_factory.mktemp("agent"), api_key=["key", "unused"]) as s,
        asyncio.Runner() as runner,
    ):
        s.loop = runner.get_loop()
        yield s


@pytest.fixture
def s(served):
    assert served.raw("POST", "/reset_prefix_cache")[0] == 200
    served.says(*TURNS)
    yield served
    served.director.reset()


@pytest.fixture
def client(s):
    with anthropic.Anthropic(base_url=s.server.url, api_key="key") as made:
        yield made


def at_random(s):
    """So only a grammar can make the answer valid."""
    s.says("<think></think>")
    s.director.then_sample = True


def assert_every_later_step_hit(s, reported):
    """`reported` has each step's prompt tokens and cached tokens, as the client tells them."""
    assert len(s.seen) == len(TURNS)
    for before, step in pairwise(s.seen):
        assert step.tokens[: len(before.tokens)] == before.tokens
    hits = [0] + [(len(step.tokens) - 1) // BLOCK * BLOCK for step in s.seen[:-1]]
    assert reported == [(step.prompt_tokens, hit) for step, hit in zip(s.seen, hits, strict=True)]
    history = s.llm.tokenizer.spell(s.seen[-1].tokens)
    assert re.findall(r"tool:(\d+)", history) == ["5", "9", "14", "20"] and ROLE in history


def run_agent(s, streaming, **how):
    async def run():
        provider = agents.OpenAIProvider(base_url=f"{s.server.url}/v1", api_key="key")
        agent = agents.Agent("adder", instructions=ROLE, model="talker", **how)
        config = agents.RunConfig(model_provider=provider)
        if not streaming:
            return await agents.Runner.run(agent, QUESTION, run_config=config)
        result = agents.Runner.run_streamed(agent, QUESTION, run_config=config)
        async for _ in result.stream_events():
            pass
        return result

    return s.loop.run_until_complete(run())


@STREAMING
def test_the_agents_sdk(s, streaming):
    result = run_agent(s, streaming, tools=[agents.function_tool(add)])
    assert result.final_output == ANSWER
    used = [step.usage for step in result.raw_responses]
    assert_every_later_step_hit(
        s, [(each.input_tokens, each.input_tokens_details.cached_tokens) for each in used]
    )


def test_the_agents_sdks_typed_output(s):
    at_random(s)
    assert 3 <= run_agent(s, False, output_type=Count).final_output.birds <= 5


def run_pydantic_ai(s, protocol, streaming, **how):
    async def run():
        if protocol == "responses":
            provider = OpenAIProvider(base_url=f"{s.server.url}/v1", api_key="key")
            model = OpenAIResponsesModel("talker", provider=provider)
        else:
            provider = AnthropicProvider(base_url=s.server.url, api_key="key")
            model = AnthropicModel("talker", provider=provider)

        async def read(_, events):
            async for _ in events:
                pass

        async with pydantic_ai.Agent(model, instructions=ROLE, **how) as agent:
            return await agent.run(QUESTION, event_stream_handler=read if streaming else None)

    return s.loop.run_until_complete(run())


@STREAMING
@pytest.mark.parametrize("protocol", ["responses", "messages"])
def test_pydantic_ai(s, protocol, streaming):
    result = run_pydantic_ai(s, protocol, streaming, tools=[add])
    assert result.output == ANSWER
    used = [each.usage for each in result.all_messages() if each.kind == "response"]
    assert_every_later_step_hit(s, [(each.input_tokens, each.cache_read_tokens) for each in used])


@pytest.mark.parametrize("protocol", ["responses", "messages"])
def test_pydantic_ais_typed_output(s, protocol):
    at_random(s)
    assert 3 <= run_pydantic_ai(s, protocol, False, output_type=Count).output.birds <= 5


@STREAMING
def test_anthropics_tool_runner(s, client, streaming):
    asked = {"model": "talker", "system": ROLE, "tools": [anthropic.beta_tool(add)]}
    asked["messages"] = [{"role": "user", "content": QUESTION}]
    runner = client.beta.messages.tool_runner(**asked, max_tokens=256, stream=streaming)
    replies = [step.get_final_message() if streaming else step for step in runner]
    assert [reply.stop_reason for reply in replies] == ["tool_use"] * 3 + ["end_turn"]
    assert replies[-1].content[0].text == ANSWER
    used = [(each.usage.input_tokens, each.usage.cache_read_input_tokens) for each in replies]
    assert_every_later_step_hit(s, [(new + cached, cached) for new, cached in used])
    asked["tools"] = [tool.to_dict() for tool in asked["tools"]]
    assert client.messages.count_tokens(**asked).input_tokens == s.seen[0].prompt_tokens


def test_anthropics_typed_output(s, client):
    at_random(s)
    reply = client.messages.parse(model="talker", max_tokens=64, messages=HELLO, output_format=Word)
    assert isinstance(reply.parsed_output.is_bird, bool)


def exactly(kind, data):
    """Parsed strictly with the client's type, which must know every field."""
    parsed = pydantic.TypeAdapter(kind).validate_python(data, strict=True)

    def check(value):
        if isinstance(value, pydantic.BaseModel):
            assert not value.model_extra
            value = list(vars(value).values())
        for item in value if isinstance(value, list) else ():
            check(item)

    check(parsed)
    return parsed


@pytest.mark.parametrize("limit", [3, 22, 34, 200])
def test_what_is_sent_has_anthropics_types_and_a_stream_adds_up(s, client, limit):
    s.says(TURNS[2])
    body = {"model": "talker", "max_tokens": limit, "messages": HELLO}
    body["tools"] = [anthropic.beta_tool(add).to_dict()]
    whole = exactly(Message, json.loads(s.raw("POST", "/v1/messages", body)[1]))
    events = re.findall("data: (.*)", s.raw("POST", "/v1/messages", body | {"stream": True})[1])
    assert len([exactly(RawMessageStreamEvent, json.loads(each)) for each in events]) > 5
    with client.messages.stream(**body) as stream:
        streamed = stream.get_final_message()

    def said(message):
        blocks = [each.to_dict(warnings=False) for each in message.content]
        return [
            {k: v for k, v in b.items() if v and k != "id"} for b in blocks
        ], message.stop_reason

    assert said(streamed) == said(whole)


def test_anthropics_client_raises_its_own_errors(s, client):
    asked = {"model": "talker", "max_tokens": 9, "messages": HELLO}
    for kind, changed in [
        (anthropic.BadRequestError, {"max_tokens": -1}),
        (anthropic.NotFoundError, {"model": "other"}),
        (anthropic.AuthenticationError, {"extra_headers": {"Authorization": "Bearer wrong"}}),
        (anthropic.PermissionDeniedError, {"extra_headers": {"Origin": "http://page.example"}}),
    ]:
        with pytest.raises(kind) as caught:
            client.messages.create(**asked | changed)
        assert exactly(ErrorResponse, caught.value.body).request_id == caught.value.request_id
    with pytest.raises(anthropic.BadRequestError, match="whole history") as caught:
        client.beta.messages.create(**asked, thread={"type": "create"})
    exactly(ThreadUnsupportedRequestErrorDetails, caught.value.body["error"]["details"])
    s.director.fail_at = 2
    with pytest.raises(anthropic.APIStatusError, match="ZeroDivisionError") as caught:
        list(client.messages.create(**asked, stream=True))
    assert exactly(ErrorResponse, caught.value.body).error.type == "api_error"


def test_a_failure_in_a_stream_reaches_the_agent(s):
    s.director.fail_at = 2
    with pytest.raises(openai.APIError, match="ZeroDivisionError"):
        run_agent(s, True)
    with pytest.raises(pydantic_ai.ModelAPIError, match="ZeroDivisionError"):
        run_pydantic_ai(s, "responses", True)


def test_every_option_of_anthropics_client_has_been_considered():
    theirs = message_create_params.MessageCreateParamsBase.__annotations__.keys()
    assert theirs - {*MessagesRequest.model_fields, *HARMLESS} == {"container"}


@pytest.mark.parametrize("module", ["agents", "pydantic_ai", "anthropic"])
def test_the_manuals_examples(s, module, capsys):
    manual = (Path(__file__).parents[2] / "docs/server.md").read_text("utf-8")
    [code] = re.findall(rf"```python\n(from {module} import .*?)```", manual, re.DOTALL)
    s.says(*[call(2, 3)] * ("def add" in code), "Five.")
    code = code.replace("http://127.0.0.1:8000", s.server.url).replace('"smol"', '"talker"')
    exec(code, {"__name__": "example"})
    assert capsys.readouterr().out.startswith("Five.")
    assert ("tool:5" in s.llm.tokenizer.spell(s.seen[-1].tokens)) == ("def add" in code)
