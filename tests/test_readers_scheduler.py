"""Days 22 and 23's references, saved as a reader's, in an engine with a real cache and a disk."""

import pytest
from support import assert_all_returned, bits, prompt

from kestrel import SamplingParams
from kestrel.course import my_engine
from kestrel.course.checking.exercise import exercises_of
from kestrel.course.reader import saved
from kestrel.course.reader.sampling import Sampling
from kestrel.engine.engine import Engine
from kestrel.engine.scheduler import Scheduler

OWNERS = {"scheduler": Scheduler, "engine": Engine, "sampler": Sampling}
PROMPTS = [prompt(12) + prompt(length, length) for length in (9, 3, 14)]
PARAMS = SamplingParams(max_tokens=16, top_p=0.9, seed=1, logprobs=True, ignore_eos=True)
CRAMPED = {"block_size": 4, "num_blocks": 12, "max_num_batched_tokens": 8}


def test_they_change_no_bit_and_none_of_ours_runs(tiny, alone, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KESTREL", str(tmp_path / "mine"))
    right = [alone(ids, PARAMS) for ids in PROMPTS]
    parts = [(day, e) for day in (22, 23) for e in exercises_of(day).values() if e.fit]
    for day, exercise in parts:
        saved.save(day, exercise, exercise.solution)
    for _, exercise in parts:
        [(owner, method)] = [seam.split(".") for seam in exercise.fit(None)]
        monkeypatch.setattr(OWNERS[owner], method, refusing(OWNERS[owner], method))
    stats = []
    for _ in range(2):
        with my_engine(model=tiny, cache_dir=tmp_path / "kv", **CRAMPED) as llm:
            assert [bits(result) for result in llm.generate(PROMPTS, PARAMS)] == right
            assert_all_returned(llm)
            stats.append(llm.stats())
    assert stats[0]["preemptions"] and stats[0]["evictions"] and stats[1]["disk_hit_blocks"]


def refusing(owner, method):
    def ours(*_):
        pytest.fail(f"Kestrel's {owner.__name__}.{method} ran.")

    return staticmethod(ours) if owner is Sampling else ours
