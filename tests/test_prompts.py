import json
from random import Random

import pytest
from mistakes.day25 import template
from support import greedy, prompt
from typer.testing import CliRunner

from kestrel.cli import app
from kestrel.course.checking.exercise import exercises_of
from kestrel.course.labs.helpdesk import RULES
from kestrel.lessons.traffic import log
from kestrel.lessons.traffic.log import Sent
from kestrel.lessons.traffic.reuse import study


@pytest.fixture
def report(talker, tmp_path):
    def run(*lines, flags=("--json",), start="", end="\n"):
        path = tmp_path / "log.jsonl"
        path.write_bytes((start + "".join(json.dumps(line) + end for line in lines)).encode())
        arguments = ["prompts", str(path), "--model", str(talker), *flags]
        output = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
        return json.loads(output) if "--json" in flags else output

    return run


def chat(*texts):
    roles = ["user", "assistant"] * len(texts)
    return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]


def test_it_predicts_the_engine(make):
    random, llm = Random(0), make(num_blocks=400, block_size=8)
    pieces = [prompt(length, seed) for seed, length in enumerate((8, 8, 3, 13, 16))]
    sent = [
        Sent(line, [t for p in random.choices(pieces, k=3) for t in p], random.choice([None, "a"]))
        for line in range(80)
    ]
    found = [llm.generate([s.token_ids], greedy(1), cache_salt=s.cache_salt)[0] for s in sent]
    assert [r.reused for r in study(sent, 8)] == [r.cached_tokens for r in found]
    assert len({r.cached_tokens for r in found}) > 3


def test_each_token_is_of_one_kind():
    head, body = list(range(100, 120)), list(range(200, 250))
    _, second = study([Sent(1, [*head, 1, *body, 2]), Sent(5, [*head, 3, 4, *body, 5])])
    assert (second.reused, second.ragged, second.lost, second.new) == (16, 4, 50, 3)
    assert (second.earlier_line, second.was[:2], second.now[:2]) == (1, [1, 200], [3, 4])


def test_a_clock_is_one_break_however_its_digits_change(report):
    lines = [{"prompt": f"The time is {time}.\n{RULES}"} for time in ("09:41", "09:47", "10:02")]
    found = report(*lines)
    [place] = found["breaks"]
    assert (found["reused"], place["requests"], place["lost"]) == (0, 2, found["lost"])
    assert found["lost"] > 0.9 * 2 / 3 * found["tokens"]
    second = found["requests"][1]
    assert (second["before"], second["was"][:2], second["now"][:2]) == (
        "The time is 09:4",
        "1.",
        "7.",
    )
    assert report(*lines, start="\ufeff", end="\r\n") == found


def test_the_shapes_that_logs_come_in(report):
    parts = [{"role": "User", "content": [{"type": "text", "text": RULES}]}]
    found = report(
        {"messages": chat(RULES), "model": "any"},
        chat(RULES),
        {"body": {"messages": parts}},
        {"messages": chat(RULES), "cache_salt": "another tenant"},
    )
    full = (found["requests"][0]["tokens"] - 1) // 16 * 16
    assert [request["reused"] for request in found["requests"]] == [0, full, full, 0]


def test_a_transcript_is_one_request_for_each_reply(report):
    turns = [RULES, "Yes.", "Why?", "Because.", "Oh."]
    asked = report(*(chat(*turns[:n]) for n in (1, 3, 5)))
    whole = report(chat(*turns, "Quite."))
    growing = report(*(chat(*[*turns, "Quite."][:n]) for n in (2, 4, 6)))
    for found in (whole, growing):
        assert (found["tokens"], found["reused"]) == (asked["tokens"], asked["reused"])


def test_a_logs_text_cannot_command_the_terminal(report):
    shown = report(f"\x1b[2J[red]{RULES}", f"\x9b1m{RULES}", flags=())
    assert r"\x1b[2J[red]" in shown and "\x1b" not in shown and "\x9b" not in shown


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ({"text": "Hello"}, 'either "prompt" or "messages"'),
        ({"prompt": ""}, "Give it some text"),
        ({"messages": "Hello"}, "Give it some chat"),
        ([{"role": "robot", "content": "Hello"}], "needs a role"),
        ([{"role": "user", "content": [{"type": "image_url"}]}], "content must be text"),
        ({"messages": chat("Hello"), "tools": [{}]}, 'does not render "tools"'),
        ({"prompt": "Hello", "cache_salt": 1}, "must be a string"),
        ("\ud800", "surrogates"),
        pytest.param("x" * 2_000_001, "more than 2,000,000 characters", id="long"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_bad_line_is_named(report, line, cause):
    with pytest.raises(ValueError, match=f"line 2: .*{cause}"):
        report("Hello", line)


def test_a_log_past_the_limit(report, monkeypatch):
    monkeypatch.setattr(log, "LONGEST_LOG", 12)
    with pytest.raises(ValueError, match=r"line 3: .*shorter stretch"):
        report("Hello", "Hello", "Hello")


@pytest.mark.parametrize("ending", ["Question: {question}\nTime: {time}", "{time}\n{question}"])
def test_day_25_accepts_the_right_order_in_any_wording(ending):
    answer = template("{rules}\n\nAccount: {account}\n\nEarlier:\n{history}" + ending)
    assert exercises_of(25)["help_desk_prompt"].judge(answer).state == "passed"
