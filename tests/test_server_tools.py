"""Tool calls, in each form that a template can teach."""

import json
import re

import jsonschema
import openai
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState
from serving import HELLO, site
from support import sentencepiece, with_markers, with_template

COUNT = {"type": "integer", "minimum": 0, "maximum": 9}
PARAMETERS = {
    "add": {"type": "object", "properties": {"a": COUNT, "b": COUNT}, "required": ["a", "b"]},
    "add_note": {"properties": {"text": {"type": "string", "maxLength": 30}}, "required": ["text"]},
    "wait": None,
}
TOOLS = [
    {"type": "function", "function": {"name": name} | ({"parameters": schema} if schema else {})}
    for name, schema in PARAMETERS.items()
]
ADD = '{"name": "add", "arguments": {"a": 1, "b": 2}}'
NOTE = '{"name": "add_note", "arguments": {"text": "</tool_call> 鷹"}}'
TAGGED = f"<tool_call>\n{ADD}\n</tool_call>\n<tool_call>{NOTE}</tool_call>"
LISTING = "{{ tools | tojson }}{{ messages | tojson }}{# tool_calls #}"
MARKERS = ["<tool_call>", "</tool_call>", "[TOOL_CALLS]", "[ARGS]", "[CALL_ID]", "<|python_tag|>"]


def as_args(call):
    return re.sub(r'{"name": "(\w+)", "arguments": (.*)}', r"[TOOL_CALLS]\1[ARGS]\2", call)


# A form's marker, how the tokenizer has it, and two calls as a model would write them.
FORMS = {
    "tags as text": ("<tool_call>", None, TAGGED),
    "tags as tokens": ("<tool_call>", "shown", TAGGED),
    "tags as special tokens": ("<tool_call>", "special", TAGGED),
    "mistral": ("[TOOL_CALLS]", "special", f"[TOOL_CALLS][{ADD}, {NOTE}]"),
    "mistral's args": ("[TOOL_CALLS][ARGS]", "special", as_args(ADD) + as_args(NOTE)),
    "bare": ("", None, ADD.replace("arguments", "parameters")),
}


@pytest.fixture(scope="module", params=FORMS)
def form(request, talker, tmp_path_factory):
    marker, kind, written = FORMS[request.param]
    folder = with_template(talker, tmp_path_factory.mktemp("tools"), f"{LISTING}{{# {marker} #}}")
    if kind:
        with_markers(folder, MARKERS, special=kind == "special")
    with site(folder, {"num_blocks": 512}) as made:
        made.form = request.param
        made.written = written.replace("</tool_call> ", "\\u001f ") if kind else written
        yield made


@pytest.fixture
def s(form):
    yield form
    form.director.reset()


def say(s, text):
    s.director.script, s.director.obeys = [*s.llm.tokenizer.encode(text), 2], True


def outcome(choice):
    calls = [(c.function.name, c.function.arguments) for c in choice.message.tool_calls or ()]
    return (choice.message.content or "").strip(), calls, choice.finish_reason


def ask(s, **options):
    """Each choice's outcome, which must be the same streamed and whole."""
    options = {"model": "talker", "messages": HELLO, "tools": TOOLS, "max_tokens": 200} | options
    state = ChatCompletionStreamState()
    for chunk in s.chat(**options, stream=True):
        state.handle_chunk(chunk)
    whole = list(map(outcome, s.chat(**options).choices))
    assert list(map(outcome, state.current_completion_snapshot.choices)) == whole
    return whole


def test_words_and_then_calls(s):
    say(s, f"Let me see. {s.written}")
    [(words, calls, reason)] = ask(s, stop="never")
    written = re.findall(r'(add\w*)(?:", "\w+": |\[ARGS\])(\{.*?\})', s.written)
    assert (words, calls, reason) == ("Let me see.", written, "tool_calls")
    ids = [call.id for call in s.chat(tools=TOOLS, max_tokens=200).choices[0].message.tool_calls]
    assert len(set(ids)) == len(calls) and all(re.fullmatch("[a-zA-Z0-9]{9}", x) for x in ids)


CALLED = {"name": "add", "parameters": {"b": 2, "a": 1}}
SPELLINGS = {
    "bare": [
        json.dumps(CALLED, indent=4),
        json.dumps(CALLED, separators=(",", ":")),
        json.dumps({"type": "function"} | CALLED),
        "<|python_tag|>" + json.dumps({"type": "function"} | CALLED, indent=4),
        json.dumps({"type": "function", "function": CALLED}, indent="\t"),
    ],
    "mistral": [
        f"[TOOL_CALLS] {json.dumps([CALLED | {'id': 'a1b2c3d4e'}])}",
        json.dumps([CALLED], indent=2),
    ],
    "mistral's args": ['[TOOL_CALLS]add[CALL_ID]a1b2c3d4e[ARGS]{"b":2,"a":1}'],
}


def test_each_spelling_that_a_family_uses_is_a_call(s):
    tagged = [f"<tool_call>{json.dumps(CALLED, indent=2)}</tool_call>\n"]
    for written in SPELLINGS.get(s.form, tagged):
        say(s, written)
        for choice in ("auto", "required"):
            [(words, [(name, arguments)], reason)] = ask(s, tool_choice=choice)
            assert (words, name, reason) == ("", "add", "tool_calls")
            assert list(json.loads(arguments).items()) == [("b", 2), ("a", 1)]


def test_words_that_only_look_like_a_call_and_a_stop_string(s):
    say(s, text := 'Use <tool> or [{"name": "Ann"}]. Then <tool')
    assert ask(s) == [(text, [], "stop")]
    assert ask(s, stop=". Then") == [(text.removesuffix(". Then <tool"), [], "stop")]


def test_a_call_that_is_cut_off_says_so(s):
    say(s, s.written)
    length = len(s.llm.tokenizer.encode(s.written.partition(', "b"')[0]))
    assert ask(s, max_tokens=length) == [("", [("add", '{"a": 1')], "length")]


def test_once_a_call_is_opened_random_weights_finish_it_validly(s):
    opening = s.llm.tokenizer.encode(re.match(r'(?s).*?add(",|\[ARGS\])', s.written)[0])
    s.director.script, s.director.then_sample = opening, True
    for _, calls, reason in ask(s, temperature=1, seed=0, n=4, parallel_tool_calls=False):
        [(name, arguments)] = calls
        jsonschema.validate(json.loads(arguments), PARAMETERS["add"])
        assert (name, reason) == ("add", "tool_calls")


WAIT = {"type": "function", "function": {"name": "wait"}}
ONLY_WAIT = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [WAIT]}}


@pytest.mark.parametrize("choice", ["required", WAIT, ONLY_WAIT], ids=["any", "named", "allowed"])
def test_a_required_call_is_valid_from_random_weights(s, choice):
    names = set()
    how = {"temperature": 1, "seed": 0, "max_tokens": 600, "logit_bias": {2: 8}}
    for words, calls, reason in ask(
        s, tool_choice=choice, n=12 if choice == "required" else 2, **how
    ):
        assert (words, reason) == ("", "tool_calls") and calls
        for name, arguments in calls:
            jsonschema.validate(json.loads(arguments), PARAMETERS[name] or {"const": {}})
            names.add(name)
    assert names == ({"wait"} if isinstance(choice, dict) else set(PARAMETERS))


def test_with_a_response_format_the_reply_is_a_call_or_that_json(s):
    wanted = {"type": "json_schema", "json_schema": {"name": "x", "schema": PARAMETERS["add"]}}
    say(s, '{"a": 3, "b": 4}')
    assert ask(s, response_format=wanted) == [('{"a": 3, "b": 4}', [], "stop")]
    named = {"type": "json_object"}
    say(s, '{"name": "address"}')
    assert ask(s, response_format=named) == [('{"name": "address"}', [], "stop")]
    say(s, s.written)
    assert ask(s, response_format=wanted)[0][1][0] == ("add", '{"a": 1, "b": 2}')


def prompt_of(s, messages, **options):
    seen, submit = [], s.llm.engine.submit
    s.llm.engine.submit = lambda request: (seen.append(list(request.tokens)), submit(request))
    s.chat(messages, tools=TOOLS, **options)
    return s.llm.tokenizer.decode(seen[0])


CALL = {
    "id": "c1",
    "type": "function",
    "function": {"name": "add", "arguments": '{"a": 1, "b": 2}'},
}
LOOP = [
    *HELLO,
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "3"},
]


def test_the_template_gets_tools_calls_and_results_as_transformers_gives_them(talker, tmp_path):
    with site(with_template(talker, tmp_path, LISTING)) as s:
        called = {
            "role": "assistant",
            "content": "",
            "tool_calls": [CALL | {"function": json.loads(ADD)}],
        }
        result = {"role": "tool", "content": "3", "tool_call_id": "c1"}
        assert prompt_of(s, LOOP) == json.dumps(TOOLS) + json.dumps([*HELLO, called, result])
        assert prompt_of(s, HELLO, tool_choice="none") == "null" + json.dumps(HELLO)


def test_a_template_that_reads_no_calls_gets_them_as_text(talker, tmp_path):
    template = (
        "{# <tool_call> #}{{ tools | length }}{% for m in messages %}|{{ m.content }}{% endfor %}"
    )
    with site(with_template(talker, tmp_path, template)) as s:
        assert prompt_of(s, LOOP) == f"3|Hello|<tool_call>\n{ADD}\n</tool_call>|3"


def test_a_template_with_no_tools_says_so_and_so_does_a_strict_schema(talker, tmp_path):
    with site(talker) as s, pytest.raises(openai.BadRequestError, match="no place for tools"):
        s.chat(tools=TOOLS)
    odd = {"name": "f", "parameters": {"properties": {"x": {"type": "array", "uniqueItems": True}}}}
    with site(with_template(talker, tmp_path, LISTING)) as s:
        assert s.chat(tools=[{"type": "function", "function": odd}]).choices
        with pytest.raises(openai.BadRequestError, match="uniqueItems") as refusal:
            s.chat(tools=[{"type": "function", "function": odd | {"strict": True}}])
        assert refusal.value.param == "tools"


def test_mistrals_form_on_sentencepiece(tmp_path):
    pieces = sentencepiece(tmp_path / "pieces", ["[TOOL_CALLS]"])
    with site(with_template(pieces, tmp_path, "{{ tools | length }}{# [TOOL_CALLS] #}")) as s:
        named = {"type": "function", "function": {"name": "add"}}
        for words, [(name, arguments)], reason in ask(
            s, tool_choice=named, temperature=1, seed=0, n=8
        ):
            jsonschema.validate(json.loads(arguments), PARAMETERS["add"])
            assert (words, name, reason) == ("", "add", "tool_calls")
