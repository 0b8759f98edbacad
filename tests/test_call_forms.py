"""The grammars and readers of the calls that are not JSON, with no engine."""

import json
import random
from functools import cache
from types import SimpleNamespace

import jsonschema
import numpy as np
import pytest
from llguidance import LLMatcher, LLTokenizer

from kestrel.schemas.limits import SchemaError
from kestrel.serve.calls import call_grammar
from kestrel.serve.chat_fields import Function
from kestrel.serve.parameter_calls import PARAMETER_CALLS as QWEN
from kestrel.serve.python_calls import PYTHON_CALLS as LFM

BYTES = cache(lambda: LLTokenizer("byte"))
BOTH = pytest.mark.parametrize("how", [QWEN, LFM], ids=["qwen", "lfm"])
TEXT, DIGIT = {"type": "string"}, {"type": "integer", "minimum": 0, "maximum": 9}
POINT = {"type": "object", "properties": {"x": DIGIT, "on": {"type": "boolean"}}, "required": ["x"]}
MAYBE = {"anyOf": [TEXT, {"type": "null"}]}


def tool(strict=True, top=None, **properties):
    defs = {"$defs": {"point": POINT | {"additionalProperties": False}}}
    schema = {"properties": properties, "required": list(properties)} | defs | (top or {})
    return Function(name="f.g", parameters=schema, strict=strict)


def matcher(how, function):
    grammar = call_grammar(how, SimpleNamespace(id_of=lambda _: None), [function], False, None)
    made = LLMatcher(BYTES(), grammar, log_level=0)
    assert not made.is_error(), made.get_error()
    return made


def accepts(how, function, text):
    made = matcher(how, function)
    return made.consume_tokens(list(text.encode())) and made.is_accepting()


def with_value(how, value):
    if how is LFM:
        return f"<|tool_call_start|>[f.g(v={value})]<|tool_call_end|>"
    inside = f"<parameter=v>\n{value}\n</parameter>\n"
    return f"<tool_call>\n<function=f.g>\n{inside}</function>\n</tool_call>"


@pytest.mark.parametrize(("how", "schema", "written", "meant"), [
    (QWEN, TEXT, "5", "5"),
    (QWEN, TEXT, "", ""),
    (QWEN, TEXT, ' "鷹"\n</function>\n<function=x>\n', ' "鷹"\n</function>\n<function=x>\n'),
    (QWEN, DIGIT, "5", 5),
    (QWEN, {"type": "boolean"}, "True", True),
    (QWEN, {"type": "boolean"}, "false", False),
    (QWEN, MAYBE, "None", None),
    (QWEN, MAYBE, "Nonesuch", "Nonesuch"),
    (QWEN, {"enum": ["1", 2]}, "1", "1"),
    (QWEN, {"enum": ["1", 2]}, "2", 2),
    (QWEN, {}, "[1]", [1]),
    (QWEN, {}, "[1", "[1"),
    (QWEN, {}, "NaN", "NaN"),
    (QWEN, {"type": "array", "items": TEXT}, '["</parameter>"]', ["</parameter>"]),
    (QWEN, {"$ref": "#/$defs/point"}, '{"on": true, "x": 1}', {"on": True, "x": 1}),
    (LFM, TEXT, r"""'it\'s "True", g(a=1)\n\\'""", 'it\'s "True", g(a=1)\n\\'),
    (LFM, TEXT, r'"it\u0027s None)"', "it's None)"),
    (LFM, MAYBE, "None", None),
    (LFM, {"type": "number"}, "-1.5e3", -1500.0),
    (LFM, {"enum": ["a", "b"]}, "'b'", "b"),
    (LFM, {"type": "string", "format": "date"}, '"2024-02-03"', "2024-02-03"),
    (LFM, {"type": "array", "items": POINT}, "[{'x': 1, 'on': True}]", [{"x": 1, "on": True}]),
    (LFM, {"type": "object"}, "{'a': [None, ')']}", {"a": [None, ")"]}),
])  # fmt: skip
def test_a_value_reaches_the_client_with_its_type(how, schema, written, meant):
    function, text = tool(v=schema), with_value(how, written)
    assert accepts(how, function, text)
    [call] = how.read([function], text)
    assert (call.name, repr(json.loads(call.arguments))) == ("f.g", repr({"v": meant}))


@pytest.mark.parametrize(("how", "schema", "written"), [
    (QWEN, DIGIT, "10"),
    (QWEN, TEXT, "a</parameter>b"),
    (QWEN, TEXT | {"maxLength": 2}, "abc"),
    (QWEN, {"enum": ["a"]}, '"a"'),
    (LFM, DIGIT, "'1'"),
    (LFM, DIGIT, "1, v=1"),
    (LFM, TEXT | {"minLength": 2}, r"'\n'"),
    (LFM, TEXT | {"pattern": "^a$"}, "'b'"),
])  # fmt: skip
def test_a_wrong_value_cannot_be_written(how, schema, written):
    assert not accepts(how, tool(v=schema), with_value(how, written))


@BOTH
def test_any_path_through_the_grammar_is_a_valid_call_and_any_cut_is_read(how):
    function = tool(
        text={"type": ["string", "null"], "minLength": 1, "maxLength": 4},
        points={"type": "array", "items": {"$ref": "#/$defs/point"}, "maxItems": 2},
        mode={"anyOf": [{"enum": ["it's", "1", True]}, DIGIT]},
    )
    start, chance = matcher(how, function), random.Random(0)
    for _ in range(15):
        walker, written = start.deep_copy(), bytearray()
        while not walker.is_accepting():
            mask = np.unpackbits(np.frombuffer(walker.compute_bitmask(), "u1"), bitorder="little")
            written.append(chance.choice(np.flatnonzero(mask[:255])))
            assert walker.consume_token(written[-1]), written
        [call] = how.read([function], text := written.decode())
        jsonschema.validate(json.loads(call.arguments), function.parameters)
    for end in range(len(text)):
        assert all(call.arguments.startswith(c.arguments) for c in how.read([function], text[:end]))


@BOTH
def test_what_is_written_for_a_template_is_read_back(how):
    arguments = {"a": 'say "true"\n', "b": [True, None], "c": {"d": 1.5}, "e": False}
    text = how.write([{"function": {"name": "f.g", "arguments": arguments}}])
    function = tool(top={"additionalProperties": True}, a=TEXT)
    assert accepts(how, function, text)
    assert json.loads(how.read([function], text)[0].arguments) == arguments


@pytest.mark.parametrize(("how", "given", "reason"), [
    (QWEN, {"v": TEXT | {"pattern": "^a$"}}, "pattern"),
    (QWEN, {"v": {"anyOf": [TEXT, DIGIT]}}, "maximum"),
    (LFM, {"v": DIGIT, "top": {"anyOf": [{"required": ["v"]}]}}, "anyOf"),
])  # fmt: skip
def test_what_a_form_cannot_enforce_is_refused_if_strict(how, given, reason):
    with pytest.raises(SchemaError, match=f"cannot enforce {reason}"):
        matcher(how, tool(**given))
    assert accepts(how, tool(strict=False, **given), with_value(how, "1"))


@BOTH
def test_a_name_that_cannot_be_written_is_refused(how):
    with pytest.raises(SchemaError, match="cannot write the name 'a=>b'"):
        matcher(how, tool(strict=False, **{"a=>b": TEXT}))
