"""A scripted model for agents, whose template writes a turn back exactly as it was generated."""

from contextlib import contextmanager

from serving import site
from support import with_markers, with_template

TEMPLATE = (
    "{% if tools %}<|im_start|>{{ tools | tojson }}<|im_end|>{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}:"
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}"
    "{% for c in m.tool_calls %}<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}"
    "<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>{{ reasoning_effort }}assistant:"
    "{% if enable_thinking is false %}<think></think>{% endif %}{% endif %}"
)
TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>"]


def call(a, b):
    return f'<tool_call>{{"name": "add", "arguments": {{"a": {a}, "b": {b}}}}}</tool_call>'


@contextmanager
def agent_site(talker, scratch, **options):
    """`says(*turns)` scripts the next replies. `seen` then gets each of the engine's requests."""
    folder = with_template(talker, scratch, TEMPLATE)
    with_markers(folder, TAGS, special=False)
    with site(folder, **options) as s:
        submit, turns, s.seen = s.llm.engine.submit, [], []

        def says(*given):
            turns[:], s.seen[:] = given, []

        def cue(request):
            turn = turns[min(len(s.seen), len(turns) - 1)] if turns else None
            end = [] if s.director.then_sample else [2]
            s.director.script = None if turn is None else s.llm.tokenizer.encode(turn) + end
            s.seen.append(request)
            submit(request)

        s.says, s.llm.engine.submit = says, cue
        yield s
