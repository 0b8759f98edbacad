"""Seeded fuzzers of the schema and request readers. A test runs them with little memory and time.

python tests/fuzzing.py MODEL ROUNDS [SEED]
"""

import json
import random
import resource
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import numpy as np
import psutil

from kestrel.engine.grammar import Grammars
from kestrel.engine.intake import Intake
from kestrel.engine.text import TextStream
from kestrel.model.tokenizer import Tokenizer
from kestrel.schemas.keywords import CONSTRAINTS
from kestrel.schemas.limits import SchemaError
from kestrel.schemas.rules import AS_TRAINED, Rules, json_grammar
from kestrel.serve.admission import Admission
from kestrel.serve.batch_files import Row
from kestrel.serve.errors import ApiError
from kestrel.serve.protocol import ChatCompletionRequest, CompletionRequest

NAMES = ["a", "ab", "", 'q"', "\\", "é", "\n", "\x7f", "%if", "/", "$ref", "type", "🦅"]
ODD = [
    *(None, True, False, 0, 1, -1, 2, 1.5, 1.0, 2**31, 2**63, -(2**63), 10**30, 1e308, 5e-324),
    *(2**63 - 1024, 1024 - 2**63, 2**32, -(2**31), 1e-9, 1e15 + 0.5, -0.0, 999_999),
    *("", "a", "#", "#/$defs/d", "#/properties/a", "(?=a)", "(a|b){999}{999}", "(", "string"),
    *(
        "object",
        "array",
        "none",
        "auto",
        "uuid4",
        "<|im_end|>",
        "<think>",
        [],
        {},
        [[]],
        [1],
        ["a"],
    ),
]
LEAVES = [
    *({"type": kind} for kind in ("integer", "boolean", "null")),
    *({"type": "string", "maxLength": 3}, {"type": "string", "pattern": "^[ab]{1,3}$"}),
    *({"type": "integer", "minimum": -2, "maximum": 30}, {"enum": ["x", "é", 1]}, {"const": [1]}),
    {"type": "array", "uniqueItems": True, "minItems": 2, "items": {"enum": ["x", "y", "z"]}},
    {"type": "number", "exclusiveMinimum": 0, "maximum": 1},
    {"type": "integer", "multipleOf": 5, "minimum": 0, "exclusiveMaximum": 99},
    {"type": "array", "prefixItems": [{"type": "null"}], "minItems": 1, "maxItems": 1},
    {"allOf": [{"type": "string", "minLength": 1}, {"maxLength": 2}]},
    {"$ref": "#/$defs/d"},
]


def sound_schema(dice, depth=0):
    kind = dice.choice(["object"] * 3 + ["array", "anyOf"] + ["leaf"] * depth * 4)
    if kind == "leaf":
        return dice.choice(LEAVES)
    if kind == "anyOf":
        return {"anyOf": [sound_schema(dice, depth + 1) for _ in range(2)]}
    if kind == "array":
        least = dice.randrange(3)
        bounds = {"minItems": least, "maxItems": max(1, least + dice.randrange(3))}
        return {"type": "array", "items": sound_schema(dice, depth + 1)} | bounds
    names = dice.sample(NAMES, dice.randrange(5))
    return {
        "type": dice.choice(["object", ["object", "null"]]),
        "properties": {name: sound_schema(dice, depth + 1) for name in names},
        "required": [name for name in names if dice.random() < 0.5],
        "additionalProperties": dice.choice([False, False, {"type": "null"}]),
    }


def with_definition(schema):
    own = {"properties": {"a": {"$ref": "#/$defs/d"}}, "additionalProperties": False}
    return schema | {"$defs": {"d": own}}


def spoilt(value, dice, keys):
    """A copy, in which one place has an odd value."""
    if isinstance(value, dict) and dice.random() < 0.9:
        key = dice.choice(list(value) if value and dice.random() < 0.75 else keys)
        return value | {key: spoilt(value.get(key), dice, keys)}
    if isinstance(value, list) and value and dice.random() < 0.8:
        place = dice.randrange(len(value))
        return [*value[:place], spoilt(value[place], dice, keys), *value[place + 1 :]]
    return dice.choice(ODD)


def write(text, dice, short, steps=150):
    """Choose among the allowed tokens, with a liking for `short` ones. None if it never ends."""
    for _ in range(steps):
        mask = text.allowed()
        choices = short[mask[short]] if mask[short].any() else np.flatnonzero(mask)
        if text.add(int(dice.choice(choices)), False):
            return text.text
    return None


def no_key_twice(pairs):
    listed = [key for key, _ in pairs if key in NAMES and _ is not None]
    assert len(listed) == len(set(listed)), pairs
    return dict(pairs)


def fuzz_schemas(grammars, tokenizer, dice, rounds, counts):
    short = np.array([tokenizer.encode(x)[0] for x in '{}[]",: abxy012'] + [2])
    for _ in range(rounds):
        schema, rules = with_definition(sound_schema(dice)), Rules(AS_TRAINED)
        for grammar in json_grammar(schema), rules.grammar(rules.add(schema)):
            if said := write(grammars.text(tokenizer.decode, grammar), dice, short):
                jsonschema.validate(json.loads(said, object_pairs_hook=no_key_twice), schema)
                counts["valid"] += 1
        for _ in range(3):
            schema, rules = spoilt(schema, dice, sorted(CONSTRAINTS)), Rules(AS_TRAINED)
            try:
                name = rules.add(schema if isinstance(schema, dict) else {}, dice.random() < 0.5)
                write(grammars.text(tokenizer.decode, rules.grammar(name)), dice, short, 10)
                counts["schemas taken"] += 1
            except SchemaError:
                counts["schemas refused"] += 1


CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}
TOOL = {"name": "f", "parameters": {"properties": {"a": {"type": "integer"}}, "required": ["a"]}}
MESSAGES = [
    {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c", "content": "3"},
]
CHAT = {
    "messages": MESSAGES,
    "tools": [{"type": "function", "function": TOOL}],
    "response_format": {"type": "json_schema", "json_schema": {"schema": TOOL["parameters"]}},
    "reasoning": {"enabled": False},
}
USE = {"type": "tool_use", "id": "c", "name": "f", "input": {}}
ROWS = [
    {"custom_id": "a", "url": "/v1/chat/completions", "body": CHAT},
    {"custom_id": "a", "body": {"prompt": [[1, 2], "a"], "logprobs": 1, "logit_bias": {"1": 1}}},
    {
        "custom_id": "a",
        "params": {"messages": [MESSAGES[0], {"role": "assistant", "content": [USE]}]},
    },
    {"key": 1, "request": {"contents": [{"parts": [{"text": "Hi"}]}], "generationConfig": {}}},
]


def fuzz_requests(admission, dice, rounds, counts):
    keys = sorted({*ChatCompletionRequest.model_fields, *CompletionRequest.model_fields, "other"})
    for _ in range(rounds):
        row = dice.choice([ROWS[0], *ROWS])
        for _ in range(dice.randint(1, 3)):
            row = spoilt(row, dice, keys)
        try:
            url, body = Row(1, json.dumps(row)).request()
        except ValueError:
            counts["rows refused"] += 1
            continue
        kind = ChatCompletionRequest if "chat" in url else CompletionRequest
        try:
            admission.job(kind.read(json.dumps(body).encode()))
            counts["requests taken"] += 1
        except ApiError as error:
            assert error.status == 400
            counts["requests refused"] += 1


def main(folder, rounds, seed=0):
    tokenizer, dice, counts = Tokenizer(Path(folder)), random.Random(int(seed)), Counter()
    grammars = Grammars(tokenizer, tokenizer.vocab_size, frozenset([2]))
    intake = Intake(tokenizer, TextStream, tokenizer.vocab_size, 1024, 1024, grammars)
    llm = SimpleNamespace(tokenizer=tokenizer, engine=SimpleNamespace(intake=intake))
    grammars.json_text(tokenizer.decode, {})
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (30 + int(rounds) // 2,) * 2)
    fuzz_schemas(grammars, tokenizer, dice, int(rounds), counts)
    fuzz_requests(Admission(llm), dice, 10 * int(rounds), counts)
    print(json.dumps(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
