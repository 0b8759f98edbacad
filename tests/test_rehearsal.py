"""The scheduler with no model behind it must do what it does inside the engine."""

from dataclasses import replace

import pytest
from support import greedy, prompt

from kestrel import Parts
from kestrel.course.checking.exercise import exercises_of
from kestrel.course.labs.rehearsal import Recorder, rehearse, under_load
from kestrel.engine.cache import Cache
from kestrel.engine.pool import BlockPool
from kestrel.engine.scheduler import Scheduler


def test_a_rehearsal_takes_the_real_engines_steps(make):
    jobs = [(9, 14), (6, 12), (11, 9), (3, 13), (7, 8)]
    limits = {"num_blocks": 11, "block_size": 4}
    llm = make(
        max_num_seqs=4,
        max_num_batched_tokens=8,
        enable_prefix_caching=False,
        parts=Parts(scheduler=Recorder),
        **limits,
    )
    llm.generate([prompt(length) for length, _ in jobs], [greedy(reply) for _, reply in jobs])
    real = [
        [replace(row, tokens=(0,) * len(row.tokens)) for row in step]
        for step in llm.engine.scheduler.history
    ]
    assert real == rehearse(jobs, seats=4, budget=8, **limits)
    repeated = sum(row.repeated for step in real for row in step)
    assert llm.stats()["computed_tokens"] - sum(p + r - 1 for p, r in jobs) == repeated > 0


def test_the_answer_on_paper_is_the_schedulers():
    history = rehearse([(20, 40), (14, 40)], num_blocks=6)
    first = next(n for n, (_, younger) in enumerate(history, 1) if younger.preemptions)
    assert first == exercises_of(22)["first_preemption"].solution


def test_the_clock_skips_idle_time_and_charges_for_each_step():
    scheduler = Scheduler(BlockPool(8, 16), Cache(), 4, 8)
    times = under_load(
        scheduler,
        [(2, 1), (4, 3), (3, 1)],
        [100, 0, 1],
        lambda work: 10 + sum(count for _, count in work),
    )
    assert times == [[12], [14, 28, 39], [27]]


@pytest.mark.parametrize("job", [(0, 1), (16, 2)])
def test_a_job_that_could_never_finish_is_refused(job):
    with pytest.raises(ValueError, match="cannot run"):
        rehearse([job], num_blocks=1)
