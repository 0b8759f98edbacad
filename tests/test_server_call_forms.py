"""Qwen3.5's and LFM2's calls through the server, with small templates of the same forms."""

import json

import jsonschema
import pytest
from serving import HELLO, site
from support import with_markers, with_template
from test_server_tools import CALL, PARAMETERS, TOOLS, ask, say

from kestrel.model.tokenizer import Tokenizer

TURNS = "{{ tools | tojson }}{% for m in messages %}<|im_start|>{{ m.role }}\nBODY<|im_end|>"
TURNS += "{% endfor %}<|im_start|>assistant\n"
QWEN = """{% if m.role == 'assistant' %}<think>
{{ m.reasoning_content }}
</think>

{% endif %}{{ m.content | trim }}{% for c in m.tool_calls %}{{ '\n\n' if loop.first else '\n' }}\
<tool_call>
<function={{ c.function.name }}>
{% for key, value in c.function.arguments | items %}<parameter={{ key }}>
{{ value }}
</parameter>
{% endfor %}</function>
</tool_call>{% endfor %}"""
LFM = """{{ m.content }}{% if m.tool_calls %}<|tool_call_start|>[{% for c in m.tool_calls %}\
{{ c.function.name }}({% for key, value in c.function.arguments.items() %}{{ key }}=\
{{ value | tojson }}{{ '' if loop.last else ', ' }}{% endfor %}){{ '' if loop.last else ', ' }}\
{% endfor %}]<|tool_call_end|>{% endif %}"""
QWEN_TAGS = ["<tool_call>", "</tool_call>", "<think>", "</think>"]
LFM_TAGS = ["<|tool_call_start|>", "<|tool_call_end|>"]
BY_QWEN = (
    "Hm.\n</think>\n\nWait.\n\n<tool_call>\n<function=add>\n<parameter=a>\n1\n</parameter>\n"
    "<parameter=b>\n2\n</parameter>\n</function>\n</tool_call>\n<tool_call>\n<function=add_note>\n"
    "<parameter=text>\n12\n</parameter>\n</function>\n</tool_call>"
)
BY_LFM = 'Wait.<|tool_call_start|>[add(a=1, b=2), add_note(text="12")]<|tool_call_end|>'
NO_CALLS = "List of tools: [" + TURNS.replace("BODY", "{{ m.content }}")
FORMS = {  # a template, its tags, whether those are special tokens, and a reply
    "qwen": (TURNS.replace("BODY", QWEN) + "<think>{{ '\n' }}", QWEN_TAGS, False, BY_QWEN),
    "lfm": (TURNS.replace("BODY", LFM) + "{{ '' }}", LFM_TAGS, True, BY_LFM),
    "lfm, no calls in the template": (NO_CALLS + "{{ '' }}", LFM_TAGS, True, BY_LFM),
    "lfm, and its tags not special": (NO_CALLS + "{{ '' }}", LFM_TAGS, False, BY_LFM),
}


@pytest.fixture(scope="module", params=FORMS)
def form(request, talker, tmp_path_factory):
    template, tags, special, written = FORMS[request.param]
    folder = with_template(talker, tmp_path_factory.mktemp("forms"), template)
    with_markers(folder, tags, special)
    with site(folder, {"num_blocks": 512}) as made:
        made.tags, made.written = tags, written
        yield made


@pytest.fixture
def s(form):
    yield form
    form.director.reset()


def test_calls_come_as_json_and_the_next_step_is_a_prefix_hit(s):
    say(s, s.written)
    calls = [("add", '{"a": 1, "b": 2}'), ("add_note", '{"text": "12"}')]
    assert ask(s) == [("Wait.", calls, "tool_calls")]
    first = s.chat(tools=TOOLS, max_tokens=200)
    said = first.choices[0].message.model_dump(exclude_none=True)
    assert said.get("reasoning_content") == ("Hm." if "<think>" in s.tags else None)
    results = [
        {"role": "tool", "tool_call_id": c["id"], "content": "3"} for c in said["tool_calls"]
    ]
    second = s.chat([*HELLO, said, *results], tools=TOOLS)
    computed = first.usage.total_tokens - 1  # the last token was never fed back
    assert second.usage.prompt_tokens_details.cached_tokens == computed // 16 * 16


def test_a_call_that_is_cut_off_says_so_and_can_be_sent_back(s):
    say(s, s.written)
    length = len(s.llm.tokenizer.encode(s.written.partition("2")[0]))
    assert ask(s, max_tokens=length) == [("Wait.", [("add", '{"a": 1')], "length")]
    cut = CALL | {"function": {"name": "add", "arguments": '{"a": 1'}}
    assert s.chat([*HELLO, {"role": "assistant", "tool_calls": [cut]}], tools=TOOLS).choices


def test_a_required_call_is_valid_from_random_weights(s):
    if "<think>" in s.tags:
        s.director.script, s.director.then_sample = s.llm.tokenizer.encode("</think>"), True
    how = {"temperature": 1, "seed": 0, "n": 4, "parallel_tool_calls": False, "max_tokens": 400}
    for words, [(name, arguments)], reason in ask(s, tool_choice="required", **how):
        jsonschema.validate(json.loads(arguments), PARAMETERS[name] or {"const": {}})
        assert (words, reason) == ("", "tool_calls")


def test_users_and_tools_cannot_write_a_tag(s):
    def tags(text):
        messages = [{"role": role, "content": text} for role in ("user", "tool")]
        tokens = s.llm.tokenizer.encode_chat(messages, TOOLS)
        return [piece for piece in s.llm.tokenizer.pieces(tokens) if piece in s.tags]

    assert tags("".join(s.tags)) == tags("Hello")


def test_a_template_in_the_processors_file_is_found(talker, tmp_path):
    (tmp_path / "tokenizer.json").write_bytes((talker / "tokenizer.json").read_bytes())
    template = {"chat_template": "<start_of_turn>{{ messages[0].content }}"}
    (tmp_path / "chat_template.json").write_text(json.dumps(template))
    assert Tokenizer(tmp_path).render_chat(HELLO) == "<start_of_turn>Hello"
