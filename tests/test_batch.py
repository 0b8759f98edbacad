"""`kestrel batch`, on good files and bad. tests/test_installed.py kills it."""

import gzip
import json
import shutil
import stat
import sys

import pytest
from serving import CHAT, HELLO, TEXT, site
from support import greedy, prompt, save_model, with_generation, with_template
from typer.testing import CliRunner

from kestrel.base import jsonl
from kestrel.cli import app
from kestrel.engine.engine import Engine
from kestrel.serve.batch import Batch
from kestrel.serve.batch_files import Row
from kestrel.serve.batch_results import open_results

BODY = {"messages": HELLO, "max_tokens": 4, "seed": 1, "logprobs": True}


def line(custom_id, body=BODY, url=CHAT, **more):
    return json.dumps({"custom_id": custom_id, "method": "POST", "url": url, "body": body} | more)


@pytest.fixture
def run(talker, tmp_path):
    def run(content=None, out="out", flags=(), model=talker):
        if content is not None:
            (tmp_path / "in").write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
        words = ["batch", tmp_path / "in", tmp_path / out, "--model", model, "--device", "cpu"]
        ran = CliRunner().invoke(app, [*map(str, words), *flags], catch_exceptions=False)
        run.said, run.status = ran.stderr, ran.exit_code
        rows = map(json.loads, (tmp_path / out).read_text().splitlines())
        return sorted(rows, key=lambda row: int(row["id"].split("_")[3]))

    return run


def test_a_row_gets_the_servers_answer(run, talker):
    text = {"prompt": ["a", "b"], "n": 2, "seed": 5, "max_tokens": 3}
    rows = run(f"{line('one')}\n{line('two', text, TEXT)}\n")
    with site(talker) as s:
        asked = [(CHAT, BODY | {"model": "talker"}), (TEXT, text)]
        served = [json.loads(s.raw("POST", *each)[1]) for each in asked]
    assert [row["response"]["body"]["choices"] for row in rows] == [x["choices"] for x in served]
    assert [(r["custom_id"], r["response"]["status_code"], r["error"]) for r in rows] == [
        ("one", 200, None),
        ("two", 200, None),
    ]
    assert "\r" not in run.said and "has 2 results, of which 0 are errors" in run.said
    assert run.status == 0


def replies(rows):
    return [(row["custom_id"], row["response"]["body"]["choices"]) for row in rows]


def statuses(rows):
    return [row["response"] and row["response"]["status_code"] for row in rows]


def test_each_bad_row_gets_an_error_and_the_rest_go_on(run, monkeypatch):
    monkeypatch.setattr(jsonl, "LONGEST_LINE", 200_000)
    deep = json.loads("[" * 600 + "]" * 600)
    unsent = {
        "{": "not JSON",
        "[1]": "custom_id",
        line(None): "custom_id",
        line("good"): "same custom_id",
        line("a", url="/v1/embeddings"): "is a POST to",
        line("b", method="GET"): "is a POST to",
        line("c", None): "object",
        line("long", {"prompt": "a" * 500_000}, TEXT): "over 200,000 characters",
        "[" * 5000: "nested too deeply",
    }
    refused = {
        line("d", BODY | {"stream": True}): "cannot stream",
        line("e", BODY | {"temperature": -1}): "temperature",
        line("f", {"prompt": ["a"] * 20_000, "n": 128}, TEXT): "2,560,000 replies",
        line("g", BODY | {"chat_template_kwargs": {"a": deep}}): "recursion limit",
    }
    content = "\n".join([line("good"), *unsent, *refused, ""]).encode()
    first, *errors, latin, last = run(content + b'"caf\xe9"\n' + line("last").encode())
    assert statuses([first, *errors, last]) == [200] + [None] * 9 + [400] * 4 + [200]
    assert "UTF-8" in latin["error"]["message"] and errors[7]["custom_id"] == "long"
    for number, (row, cause) in enumerate(zip(errors, (unsent | refused).values(), strict=True), 2):
        assert (row["error"] is None) != (row["response"] is None)
        message = (row["error"] or row["response"]["body"]["error"])["message"]
        assert message.startswith(f"Line {number}: ") and cause in message
    assert run.status == 1 and "Line 3: it needs" in run.said and "(3 rows in all)" in run.said
    assert len(run()) == 16 and "of which 14 are errors. 16 were there already" in run.said
    assert run.status == 1 and "Loading" not in run.said


def test_a_row_for_another_model_is_an_error_until_the_job_takes_that_name(run, tmp_path):
    rows = run(f"{line('a')}\n{line('b', BODY | {'model': 'large'})}")
    assert (statuses(rows), run.status) == ([200, 404], 1)
    before = (tmp_path / "out").read_bytes()
    assert run() == rows and (tmp_path / "out").read_bytes() == before
    again = run(flags=["--served-model-name=large"])
    assert (statuses(again), again[0], run.status) == ([200, 200], rows[0], 0)


def test_a_row_that_the_engine_failed_runs_again_and_so_does_a_mended_one(run, tmp_path):
    take_token, content = Engine.take_token, "\n".join(map(line, "ab"))

    def out_of_memory(engine, request, token):
        if request.params.seed == 2:
            raise MemoryError
        return take_token(engine, request, token)

    content += f"\n{line('c', BODY | {'seed': 2})}\n{line('d', BODY | {'top_p': 7})}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Engine, "take_token", out_of_memory)
        first = run(content)
    assert statuses(first) == [200, 200, 500, 400] and "try 1 of them again" in run.said
    failed = (out := tmp_path / "out").read_bytes()
    second = run(content.replace('"top_p": 7', '"top_p": 1'))
    assert (statuses(second), second[:2], run.status) == ([200] * 4, first[:2], 0)
    out.write_bytes(failed + b"".join(out.read_bytes().splitlines(True)[2:]))  # killed at the end
    assert run() == second and sorted(x.name for x in tmp_path.iterdir()) == ["in", "out"]


def test_other_weights_are_refused_and_a_copy_of_the_same_is_not(run, talker, tmp_path):
    other = shutil.copytree(talker, tmp_path / "model")
    [first] = run(line("a"))
    assert run(f"{line('a')}\n{line('b')}", model=other)[0] == first
    before, more = (tmp_path / "out").read_bytes(), "\n".join(map(line, "abc"))
    with pytest.raises(ValueError, match="other weights"):
        run(more, flags=["--quantization=int8"])
    save_model(other, vocab_size=49152, intermediate_size=160)
    with pytest.raises(ValueError, match="other weights"):
        run(more, model=other)
    assert (tmp_path / "out").read_bytes() == before


def test_results_in_the_released_form_are_kept_and_its_500s_run_again(run, talker, tmp_path):
    lines = [line("a"), line("b"), line("c", BODY | {"top_p": 7})]
    failure = {"error": {"code": "invalid_request", "message": "Line 2: No."}}
    rests = [(200, {"model": str(talker)}, {"error": None}), (500, {}, failure), (400, {}, failure)]
    old = [
        {"id": Row(n, text).id, "custom_id": "abc"[n - 1]}
        | {"response": {"status_code": status, "request_id": "r", "body": body}, **error}
        for n, (text, (status, body, error)) in enumerate(zip(lines, rests, strict=True), 1)
    ]
    (out := tmp_path / "out").write_text(
        "".join(json.dumps(x, separators=(",", ":")) + "\n" for x in old)
    )
    out.chmod(0o644)
    with pytest.raises(ValueError, match="other weights"):
        run("\n".join(lines), flags=["--served-model-name=another"])
    rows = run()
    assert (rows[::2], statuses(rows)) == (old[::2], [200, 200, 400])
    run(line("a"), "new")
    modes = {stat.S_IMODE((tmp_path / name).stat().st_mode) for name in ("out", "new")}
    assert modes == {0o666 if sys.platform == "win32" else 0o600}  # Windows has no modes


def test_a_row_gets_the_models_own_defaults(run, talker, tmp_path):
    own = with_generation(talker, tmp_path, do_sample=False, max_new_tokens=4)
    expected = run(line("a", {"messages": HELLO, "temperature": 0, "max_tokens": 4}))
    assert replies(run(line("a", {"messages": HELLO}), "other", model=own)) == replies(expected)


SYSTEM = [{"role": "system", "content": "Be brief. 鷹"}]
SETTINGS = {"max_tokens": 3, "temperature": 0}
CLEAN = [
    {"custom_id": n, "method": "POST", "url": CHAT, "body": {"messages": SYSTEM + HELLO} | SETTINGS}
    for n in "12"
]
ANTHROPIC = {"system": [{"type": "text", "text": SYSTEM[0]["content"]}], "messages": HELLO}
GEMINI = {
    "systemInstruction": {"parts": [{"text": SYSTEM[0]["content"]}]},
    "contents": [{"parts": [{"text": "Hello"}]}],
    "generationConfig": {"maxOutputTokens": 3, "temperature": 0},
}


def saved(rows, **how):
    return "".join(json.dumps(row, ensure_ascii=False, **how) + "\n" for row in rows)


def test_files_as_people_and_other_tools_save_them(run):
    floats = CLEAN[1]["body"] | {"max_tokens": 3.0, "n": 1.0}
    forms = {
        "numbers": saved([CLEAN[0] | {"custom_id": 1}, {"custom_id": 2.0, "body": floats}]),
        "array": json.dumps(CLEAN),
        "indented": saved([CLEAN], indent=2).encode("utf-16"),
        "jq": saved(CLEAN, indent=2),
        "utf-16": saved(CLEAN).replace("\n", "\r\n").encode("utf-16"),
        "gzip": gzip.compress(saved(CLEAN).encode()),
        "azure": saved(row | {"url": "/chat/completions"} for row in CLEAN),
        "anthropic": json.dumps(
            {"requests": [{"custom_id": n, "params": ANTHROPIC | SETTINGS} for n in "12"]}
        ),
        "bedrock": saved({"recordId": n, "modelInput": ANTHROPIC | SETTINGS} for n in "12"),
        "gemini": saved({"key": n, "request": GEMINI} for n in "12"),
    }
    expected = replies(run(saved(CLEAN)))
    found = {name: replies(run(content, name)) for name, content in forms.items()}
    assert found == dict.fromkeys(forms, expected)


def test_anthropics_tools_are_openais(run, talker, tmp_path):
    model = with_template(talker, tmp_path, "{{ [tools, messages] | tojson }}{# tool_calls #}")
    schema, use = {"type": "object", "properties": {}}, {"id": "c", "name": "f", "input": {"a": 1}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": "3"}
    turns = [("assistant", {"type": "tool_use"} | use), ("user", result)]
    theirs = {"messages": HELLO + [{"role": role, "content": [x]} for role, x in turns]}
    theirs |= {"tools": [{"name": "f", "input_schema": schema}], "tool_choice": {"type": "auto"}}
    call = {"id": "c", "function": {"name": "f", "arguments": '{"a": 1}'}}
    loop = [{"role": "assistant", "tool_calls": [call]}]
    loop.append({"role": "tool", "tool_call_id": "c", "content": "3"})
    ours = {"messages": HELLO + loop, "tools": [{"function": {"name": "f", "parameters": schema}}]}
    how = SETTINGS | {"logprobs": True}
    rows = [{"custom_id": "a", "params": theirs | how}, {"custom_id": "b", "body": ours | how}]
    (_, first), (_, second) = replies(run(saved(rows), model=model))
    assert first == second


def test_a_file_from_windows(run):
    [clean], [windows] = run(line("a")), run(f"\ufeff{line('a')}\r\n\r\n \r\n", "other")
    assert clean["response"]["body"]["choices"] == windows["response"]["body"]["choices"]
    assert clean["id"] == windows["id"]


@pytest.mark.parametrize("cut", [1, 30, -1])
def test_a_result_that_was_cut_short_is_made_again(run, tmp_path, cut):
    run("\n".join(map(line, "abc")))
    first, second, _ = (out := tmp_path / "out").read_bytes().splitlines(keepends=True)
    out.write_bytes(first + second[:cut])
    assert [row["custom_id"] for row in run("\n".join(map(line, "abcd")))] == list("abcd")
    assert out.read_bytes().startswith(first)


def test_nothing_is_lost_to_a_wrong_file(run, tmp_path):
    for content, cause in [
        ("", "is empty"),
        ("a,b\n", "no request"),
        (line("a").replace("Hello", "é").encode("cp1252"), "UTF-8"),
        (gzip.compress(line("a").encode())[:-9], "Cannot read"),
        ("[]", "no request"),
    ]:
        with pytest.raises(ValueError, match=cause):
            run(content)
    assert not (tmp_path / "out").exists()
    run(line("a"))
    (tmp_path / "notes").write_text("mine")
    before = {name: (tmp_path / name).read_bytes() for name in ("out", "notes")}
    wrong = {"out": "line 1, which is not the same", ".": "ordinary file", "no/out": "Cannot use"}
    for out, cause in (wrong | dict.fromkeys(("notes", "in"), "something else")).items():
        with pytest.raises(ValueError, match=cause):
            run(line("b"), out)
    assert {name: (tmp_path / name).read_bytes() for name in before} == before
    assert (tmp_path / "in").read_text() == line("b")
    with (
        open_results(tmp_path / "new", tmp_path / "in", ()),
        pytest.raises(ValueError, match="Another"),
    ):
        run(out="new")


def test_few_rows_and_few_blocks_are_held_at_once(make, talker):
    llm, read, ahead, idle = make(talker, max_num_seqs=4, num_blocks=512), [], [], []
    bodies = ({"prompt": prompt(40, n), "max_tokens": 2} for n in range(100))
    rows = (read.append(n) or Row(n, line(str(n), body, TEXT)) for n, body in enumerate(bodies))
    for done, _ in enumerate(Batch(llm, "m", "weights", most_idle=10).results(rows, ())):
        ahead.append(len(read) - done), idle.append(llm.stats()["cached_blocks"])
    assert (len(ahead), max(ahead), max(idle)) == (100, 8, 10)


def test_generate_names_the_prompt_that_it_refuses_and_can_show_progress(make, capsys, monkeypatch):
    llm = make()
    with pytest.raises(ValueError, match=r"^prompts\[2\]: The prompt is empty"):
        llm.generate([[5], [6], []])
    for watched in (False, True):
        monkeypatch.setattr("sys.stderr.isatty", lambda watched=watched: watched)
        llm.generate([[5], [6]], greedy(), use_tqdm=True)
        assert ("2/2" in capsys.readouterr().err) == watched
