import gzip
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
    def run(*lines, flags=("--json",), start="", end="\n", indent=None):
        path = tmp_path / "log.jsonl"
        text = "".join(json.dumps(line, indent=indent) + end for line in lines)
        path.write_bytes((start + text).encode())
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


def test_two_chats_that_open_alike_and_then_part_are_four_requests(report):
    chats = [chat(RULES, "Yes.", question, "No.") for question in ("Why?", "When?")]
    assert [request["line"] for request in report(*chats)["requests"]] == [1, 1, 2, 2]
    growing = report(chats[0][:2], chats[1][:2], *chats)
    assert [request["line"] for request in growing["requests"]] == [1, 2, 3, 4]


def shared(*texts):
    return [{"from": who, "value": x} for who, x in zip(["human", "gpt"] * 9, texts, strict=False)]


@pytest.mark.parametrize(
    "shape",
    [
        lambda q: {"id": 1, "conversations": shared(q, "Yes.")},
        lambda q: {"Conversation": chat(q, "Yes."), "model": "any"},
        lambda q: {"prompt": q, "messages": chat(q, "Yes.")},
        lambda q: {"prompt": q, "chosen": chat(q, "Yes."), "rejected": chat(q, "No.")},
        lambda q: {"prompt": chat(q), "completion": [{"role": "assistant", "content": "Yes."}]},
        lambda q: {"instruction": q, "input": "", "output": "Yes."},
        lambda q: {"instruction": RULES, "context": q[len(RULES) + 2 :], "response": "Yes."},
        lambda q: {"system_prompt": "", "question": q, "response": "Yes."},
        chat,
    ],
    ids=["sharegpt", "lmsys", "ultrachat", "preferences", "trl", "alpaca", "dolly", "orca", "bare"],
)
def test_a_public_shape_as_lines_or_as_an_array(report, shape):
    questions = [f"{RULES}\n\n{end}" for end in ("Why?", "When?")]
    expected, records = report(*map(chat, questions)), [shape(q) for q in questions]
    assert expected["reused"] > 0
    assert report(*records) == report(records) == expected
    assert report(records, indent=2, start="\ufeff", end="\r\n") == expected
    assert (
        report({"data": records}) == report({"version": 1, "data": records}, indent=1) == expected
    )


def test_a_system_field_an_empty_chat_and_a_file_that_is_one_chat(report):
    expected = report([{"role": "system", "content": "Be brief."}, *chat("Hi")])
    assert len(expected["requests"]) == 1
    assert report({"system": "Be brief.", "conversations": shared("Hi")}, []) == expected


IDS = prompt(40)
BRIEF = [{"role": "system", "content": "Be brief."}, *chat("Hi")]


@pytest.mark.parametrize(
    ("given", "plain"),
    [
        *((each, {"prompt_token_ids": IDS}) for each in (IDS, {"prompt": IDS}, {"input_ids": IDS})),
        ({"prompt": [[float(n) for n in IDS]]}, {"prompt_token_ids": IDS}),
        ({"prompt": ["Hi"]}, "Hi"),
        ({"system": "Be brief.", "prompt": "Hi"}, BRIEF),
        ({"system": "Be brief.", "prompt": "Be brief. Hi"}, "Be brief. Hi"),
        ({"system": "First.", "messages": BRIEF}, [BRIEF[0] | {"content": "First."}, *BRIEF]),
        ({"instructions": "Be brief.", "input": "Hi"}, BRIEF),
        ({"instruction": "A b", "input": "C d", "context": "E f"}, chat("A b\n\nC d\n\nE f")),
        ({"prompt": "A b", "context": "E f"}, chat("A b\n\nE f")),
        ({"instruction": "Why?", "history": [["Hi", "Yes."]]}, chat("Hi", "Yes.", "Why?")),
        ({"custom_id": 1, "params": {"system": "Be brief.", "messages": chat("Hi")}}, BRIEF),
        ({"key": "a", "request": {"contents": [{"parts": [{"text": "Hi"}]}]}}, chat("Hi")),
    ],
    ids=range(14),
)
def test_no_part_of_a_prompt_is_dropped(report, given, plain, caplog):
    found = report(given, plain)
    assert found == report(plain, plain) and caplog.messages == []
    assert report(given) == report(plain)


def test_a_field_of_text_that_is_not_read_is_named(report, caplog):
    report({"question": "Why?", "passage": "It rained.", "choices": ["a b"], "answer": "It did."})
    assert caplog.messages == [
        "These fields hold text that is not counted as part of a prompt: 'choices', 'passage'."
    ]


def test_a_log_or_a_trace_may_be_compressed_utf_16_or_an_array(talker, tmp_path):
    def kestrel(command, content, *flags):
        (path := tmp_path / "file").write_bytes(content)
        words = [command, str(path), "--json", *flags]
        return CliRunner().invoke(app, words, catch_exceptions=False).stdout

    rows = [{"prompt": f"鷹 {RULES} {n}", "hash_ids": [1, 2, n]} for n in (3, 4)]
    text = "".join(json.dumps(row, ensure_ascii=False) + "\r\n" for row in rows)
    forms = [text.encode("utf-16"), gzip.compress(text.encode()), json.dumps(rows).encode()]
    forms.append(text.replace("[1, 2,", "[1.0, 2,", 1).encode("utf-16-be"))
    for command, *flags in ("prompts", "--model", str(talker)), ("replay",):
        assert {kestrel(command, x, *flags) for x in forms} == {
            kestrel(command, text.encode(), *flags)
        }


def test_an_array_names_its_items(report):
    lines = [f"The time is {time}.\n{RULES}" for time in ("09:41", "09:47")]
    assert "item 2 has" in report(lines, flags=())
    with pytest.raises(ValueError, match=r"item 3: .*needs either"):
        report([*lines, {"text": "Hi"}])
    with pytest.raises(ValueError, match="holds no request"):
        report([])
    with pytest.raises(ValueError, match="line 6: it is not JSON"):
        report(lines, indent=1, start="[\n")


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
        ({"messages": chat("Hello"), "tools": [{}]}, "no place for tools"),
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
