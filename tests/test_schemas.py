"""Which texts the grammar of a schema allows, and which schemas are refused."""

import enum
import json
import random
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Literal

import fuzzing
import numpy as np
import pydantic
import pytest
from support import with_template

from kestrel.engine.grammar import Grammars
from kestrel.model.tokenizer import Tokenizer
from kestrel.schemas import limits
from kestrel.schemas.limits import SchemaError
from kestrel.schemas.rules import AS_TRAINED, ONE_LINE, Rules

INT, TEXT = {"type": "integer"}, {"type": "string"}


@pytest.fixture(scope="module")
def tokenizer(smollm):
    return Tokenizer(smollm)


@pytest.fixture(scope="module")
def start(tokenizer):
    grammars = Grammars(tokenizer, tokenizer.vocab_size, frozenset([2]))

    def start(schema, style=ONE_LINE, **how):
        rules = Rules(style)
        return grammars.text(tokenizer.decode, rules.grammar(rules.add(schema, **how)))

    return start


@pytest.fixture(scope="module")
def allows(start, tokenizer):
    def allows(schema, said, *style, **how):
        text = start(schema, *style, **how)
        for token in [*tokenizer.encode(said if isinstance(said, str) else json.dumps(said)), 2]:
            if not text.allowed()[token]:
                return False
            if text.add(token, False):
                return text.text == (said if isinstance(said, str) else json.dumps(said))

    return allows


def closed(properties, *required):
    return {"properties": properties, "required": [*required], "additionalProperties": False}


@pytest.mark.parametrize("city", ["Zürich", "鷹 🦅", 'a\n\x01"\\'])
def test_any_character_may_be_escaped(allows, city):
    assert allows(closed({"city": TEXT}), {"city": city})
    assert allows(closed({"city": TEXT}), json.dumps({"city": city}, ensure_ascii=False))
    assert allows({"type": "object"}, {city: [city]})
    assert allows(TEXT | {"maxLength": len(city)}, json.dumps(city))
    assert not allows(TEXT | {"maxLength": len(city) - 1}, json.dumps(city))


READ = closed({"path": TEXT, "offset": INT, "limit": INT, "mode": TEXT}, "path", "mode")


@pytest.mark.parametrize(
    ("keys", "in_a_call", "in_a_reply"),
    [
        ("path limit offset mode", True, True),
        ("limit path mode offset", True, True),
        ("mode path", True, False),
        ("path limit", False, False),
        ("path mode limit limit", False, False),
        ("path mode other", False, False),
    ],
)
def test_a_key_that_was_skipped_may_still_come(allows, keys, in_a_call, in_a_reply):
    values = {"path": '"a"', "mode": '"r"'}
    said = "{" + ", ".join(f'"{key}": {values.get(key, 1)}' for key in keys.split()) + "}"
    assert (allows(READ, said, AS_TRAINED), allows(READ, said)) == (in_a_call, in_a_reply)
    nullable = {"anyOf": [{"$ref": "#/$defs/read"}, {"type": "null"}]}
    inside = closed({"all": {"type": "array", "items": nullable}}) | {"$defs": {"read": READ}}
    assert allows(inside, f'{{"all": [null, {said}]}}', AS_TRAINED) == in_a_call


def test_a_call_may_be_spaced_in_any_way_but_not_without_end(allows):
    value = {"path": "a", "mode": "r"}
    for spacing in ({"indent": 4}, {"indent": "\t"}, {"separators": (",", ":")}):
        assert allows(READ, json.dumps(value, **spacing), AS_TRAINED)
        assert not allows(READ, json.dumps(value, **spacing))
    assert not allows(READ, json.dumps(value, indent=100), AS_TRAINED)


@pytest.mark.parametrize("required", [0, 40, 600])
def test_an_object_of_600_properties(allows, required):
    names = [f"p{n}" for n in range(600)]
    schema = closed(dict.fromkeys(names, INT), *names[:required])
    value = dict.fromkeys([*names[:required], "p599", "p41"], 1)
    assert allows(schema, value, AS_TRAINED)
    assert allows(schema, dict(list(value.items())[1:]), AS_TRAINED) == (not required)


@pytest.mark.parametrize(
    ("odd", "right", "wrong"),
    [
        (TEXT | {"pattern": r"^(?!\s)\w+$", "maxLength": 3}, "abc", "abcd"),
        (TEXT | {"pattern": r"\bcat\b"}, "a cat", 1),
        (INT | {"minimum": -(2**63), "maximum": 2**63 - 1}, 2**63 - 1, 1.5),
        (INT | {"minimum": 0, "maximum": 2**64 - 1}, 2**64 - 1, -1),
        ({"type": "number", "maximum": 1.7976931348623157e308}, 1e30, "a"),
        (TEXT | {"maxLength": 2**63, "required": True}, "a", 1),
        ({"type": "array", "items": {"type": "int"}}, [1], 1),
        ({"type": "array", "items": {"$ref": "https://schemas.example/a"}}, [1], 1),
        ({"type": "object", "patternProperties": {"(?=a)": INT}}, {"a": 1}, 1),
    ],
    ids=range(9),
)
def test_what_cannot_be_enforced_is_skipped_and_the_rest_holds(allows, odd, right, wrong):
    assert allows(closed({"x": odd}), {"x": right}, AS_TRAINED, lenient=True)
    assert not allows(closed({"x": odd}), {"x": wrong}, AS_TRAINED, lenient=True)


class Wing(enum.Enum):
    LEFT, RIGHT = "left", "right"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]


@pytest.mark.parametrize(
    "kind",
    [
        *(set[int], frozenset[Wing], Annotated[set[Wing], pydantic.Field(min_length=2)], Path),
        *(bytes, pydantic.UUID4, pydantic.UUID1, pydantic.IPvAnyAddress, pydantic.SecretStr),
        *(tuple[int, set[bool]], dict[str, set[bool]]),
        Annotated[int, pydantic.Field(ge=-(2**63), le=2**63 - 1)],
        Annotated[Cat | Dog, pydantic.Field(discriminator="kind")],
    ],
    ids=lambda kind: str(kind)[-30:],
)
def test_pydantic_reads_whatever_is_written_for_its_type(start, tokenizer, kind):
    model, dice = pydantic.create_model("Model", x=(kind, ...)), random.Random(0)
    schema = model.model_json_schema() | {"additionalProperties": False}
    short = np.array([tokenizer.encode(x)[0] for x in '{}[]",: .a18'])
    written = list(filter(None, (fuzzing.write(start(schema), dice, short) for _ in range(6))))
    assert len([model.model_validate_json(each) for each in written]) >= 4


def test_a_set_of_an_enum_has_each_item_once(allows):
    wings = {"type": "array", "uniqueItems": True, "items": {"enum": ["left", "right"]}}
    assert allows(wings, ["right", "left"]) and not allows(wings, ["left", "left"])


def test_a_decimal_of_pydantic_2_12_is_written_as_a_number(allows):
    spelt = TEXT | {"pattern": r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"}
    assert allows(closed({"x": {"anyOf": [{"type": "number"}, spelt]}}), {"x": 1.5})


def test_each_form_of_reference(allows):
    definitions = {"a/b": INT, "c": INT | {"$anchor": "n"}, "d": INT | {"$id": "urn:d"}}
    for reference in ("#/definitions/a~1b", "#n", "urn:d", "#/properties/y"):
        schema = closed({"x": {"$ref": reference}, "y": INT}) | {"definitions": definitions}
        assert allows(schema, {"x": 1}) and not allows(schema, {"x": "a"})
    assert allows(closed({"x": {"$ref": "#"}}), {"x": {"x": {}}})


def chain(length, link=lambda reference: reference, back=False):
    links = {f"d{n}": link({"$ref": f"#/$defs/d{n + 1}"}) for n in range(length)}
    last = {"$ref": "#/$defs/d0"} if back else INT
    return {"$ref": "#/$defs/d0", "$defs": links | {f"d{length}": last}}


def inside(schema, times=1):
    return inside({"properties": {"a": schema}}, times - 1) if times else schema


def web(size):
    """Read in order, it is shallow. Yet one path leads through every definition."""
    to = [{"$ref": f"#/$defs/d{n}"} for n in range(size)]
    links = {f"d{n}": {"properties": {"up": {"$ref": "#"}, "a": to[n - 1]}} for n in range(1, size)}
    return {"properties": dict(enumerate(to)), "$defs": links | {"d0": INT}}


REFUSED = {
    "chain": (chain(1600), "200 levels of depth"),
    "chain of objects": (chain(1600, inside), "200 levels of depth"),
    "web": (web(900), "200 levels of depth"),
    "nesting": (inside(INT, 60), "48 levels of nesting"),
    "required": ({"required": [f"k{n}" for n in range(12_000)]}, "1,000 properties"),
    "enum": ({"enum": list(range(20_000))}, "10,000 subschemas"),
    "patterns": ({"anyOf": [{"pattern": f"a{n}"} for n in range(600)]}, "500 different"),
    "text": ({"enum": ["a" * 2_000_000]}, "2,000,000 characters"),
    "least int64": ({"enum": [{"a": -(2**63)}]}, "enum has a number beyond"),
    "multiple": (INT | {"allOf": [{"multipleOf": 997}, {"multipleOf": 991}]}, "4,096"),
    "itself": ({"$ref": "#"}, "leads back to itself"),
    "circle": (chain(3, lambda to: {"anyOf": [to]}, back=True), "leads back to itself"),
    "outside": ({"$ref": "https://schemas.example/a"}, "not inside it"),
    "lookahead": (closed({"x": TEXT | {"pattern": "(?=a)"}}), "look-?around|regex parse"),
    "small set": ({"type": "array", "uniqueItems": True, "minItems": 2}, "uniqueItems"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_schema_past_a_limit_is_refused_by_name(start, name):
    schema, cause = REFUSED[name]
    with pytest.raises(SchemaError, match=cause):
        start(schema)


def test_a_schema_at_the_limit_of_depth_is_enforced(allows):
    assert allows(chain(limits.MAX_DEPTH - 1), "7")
    assert allows(inside(INT, limits.MAX_NESTING - 1), {"a": {"a": {}}})


def test_the_schemas_of_one_request_share_the_limit():
    rules, wide = Rules(AS_TRAINED), closed({f"p{n}": INT for n in range(998)})
    assert len({rules.add(wide) for _ in range(10)}) == 10
    with pytest.raises(SchemaError, match="10,000"):
        rules.add(wide)


def test_fuzzed_schemas_and_requests_are_taken_or_refused_and_what_is_written_is_valid(
    talker, tmp_path
):
    model = with_template(talker, tmp_path, "{{ [tools, messages] | tojson }}{# <tool_call> #}")
    ran = subprocess.run([sys.executable, fuzzing.__file__, model, "60"], capture_output=True)
    assert ran.returncode == 0, ran.stderr.decode()[-2000:]
    counts = json.loads(ran.stdout)
    assert len(counts) == 6 and min(counts.values()) >= 20, counts
