"""An engine in which every part that a reader writes is the reference solution, from its file."""

from kestrel import SamplingParams
from kestrel.course import my_engine
from kestrel.course.checking.exercise import days_with_exercises, exercises_of
from kestrel.course.reader.saved import save

QUESTION = [{"role": "user", "content": "What is the capital of France? Answer in a sentence."}]


def test_all_the_solutions_together_run_the_real_model(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MY_KESTREL", str(tmp_path / "mine"))
    parts = [(d, e) for d in days_with_exercises() for e in exercises_of(d).values() if e.fit]
    assert {day for day, _ in parts} >= {10, 11, 18, 20, 21, 22, 23, 24, 26, 27, 28}
    for day, exercise in parts:
        save(day, exercise, exercise.solution)
    params = SamplingParams(max_tokens=12, temperature=0, logprobs=True)
    results = []
    for _ in range(2):
        with my_engine(num_blocks=8, cache_dir=tmp_path / "kv") as llm:
            results.append(llm.chat(QUESTION, params))
    cold, restarted = results
    yours = capsys.readouterr().out.split(".")[0].removeprefix("Your parts: ").split(", ")
    assert sorted(yours) == sorted(exercise.name for _, exercise in parts)
    assert cold.text == "The capital of France is Paris."
    assert (cold.cached_tokens, restarted.cached_tokens) == (0, 32)
    assert (restarted.token_ids, restarted.logprobs) == (cold.token_ids, cold.logprobs)
