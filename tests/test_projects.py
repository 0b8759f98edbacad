"""Each project's starter prints what its brief says, and no shortcut reaches its goal."""

import re
import runpy
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from kestrel.cache.policies import POLICIES
from kestrel.course.exercises.day23 import ShortWaits
from kestrel.course.labs import heat_flow, mystery, promises, scoring, tutor, tutor_memory
from kestrel.course.labs.short_waits import BrokenRule
from kestrel.engine.scheduler import Scheduler
from kestrel.lessons.gpu.sectors import Access, Trace
from kestrel.lessons.gpu.toolkit import HAS_TRITON
from kestrel.lessons.locality.simulator import simulate


def brief(number):
    return (Path(__file__).parents[1] / f"book/project{number}.md").read_text(encoding="utf-8")


@pytest.fixture
def starter(tmp_path, capsys):
    """Run a brief's code from a file, since Triton reads a kernel's source."""

    def run(number):
        [code] = re.findall(r"```python\n(.*?)```", brief(number), re.DOTALL)
        (path := tmp_path / "starter.py").write_text(code, encoding="utf-8")
        runpy.run_path(str(path))
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("number", range(1, 6))
def test_a_rubric_adds_up_to_100_and_the_links_lead_to_files(number):
    marks = re.findall(r"^\|[^|]+\| (\d+) \|", brief(number).partition("## Rubric")[2], re.M)
    assert sum(map(int, marks)) == 100
    for link in re.findall(r"\]\((.*?)\)", brief(number)):
        assert (Path(__file__).parents[1] / "book" / link).is_file()


def test_project_1s_guess_solves_nothing_and_no_other_guess_solves_two(starter):
    assert starter(1).startswith("0 of 20 machines solved (line 5, l1_size 0,")
    assert "| The guess above | 0 of 20 |" in brief(1)
    truths = [mystery.mystery(seed)[1] for seed in mystery.MARKED_SEEDS]
    assert max(Counter(truths).values()) == 1
    answers = iter([truths[0]._replace(l2_ways=0), *truths[1:]])
    found = mystery.score(lambda clock: next(answers))
    assert (found.solved, found.right["l2_ways"], found.right["line"]) == (19, 19, 20)


def test_a_mystery_clock_shows_a_conflict_and_has_limits():
    clock, truth = mystery.mystery(0)

    def cycles(lines):
        walk = np.tile(np.arange(lines) * truth.l1_size // truth.l1_ways, 500)
        return min(clock(walk) for _ in range(3)) / len(walk)

    assert cycles(truth.l1_ways) < 6 and cycles(truth.l1_ways + 1) > 10
    with pytest.raises(ValueError, match="4,000,000 reads"):
        clock(np.zeros(mystery.MOST_READS, np.int8))
    clock, _ = mystery.mystery(0)
    assert len({clock([0]) for _ in range(mystery.MOST_RUNS)}) == 400
    with pytest.raises(ValueError, match="400 runs"):
        clock([0])


def in_bands(width):
    def order(rows, columns, steps):
        for step, first in np.ndindex(steps, -(-columns // width)):
            for row in range(1, rows - 1):
                yield step, row, max(1, first * width), min(columns - 1, (first + 1) * width)

    return order


def test_project_2s_starter_gains_little_from_padding_or_plain_tiles(starter):
    assert starter(2) == (
        "10.09 cycles an update: 1,032,192 L1 misses, 520,192 L2 misses, 4,032 strips\n"
    )
    assert "| 10.09 cycles |" in brief(2) and "0.75 cycles an update" in brief(2)
    assert round(heat_flow.score(in_bands(1024), row_padding=5).cycles, 2) == 10.09
    assert round(heat_flow.score(in_bands(512)).cycles, 2) == 8.99


@pytest.mark.parametrize(
    ("strips", "said"),
    [
        ([], r"cell \(1, 1\) never"),
        ([(0, 1, 1, 3), (1, 1, 1, 3)], r"\(1, 1, 1, 3\) reads a cell too early"),
        ([(0, 1, 1, 3), (0, 2, 1, 3), (1, 1, 1, 3), (0, 2, 1, 3)], r"\(0, 2, 1, 3\) reads"),
        ([(0, 1, 1, 4)], "not inside"),
        ([(0, 1, 1, 2.5)], "whole numbers"),
    ],
)
def test_an_illegal_order_of_heat_flow_is_named(strips, said):
    with pytest.raises(ValueError, match=said):
        heat_flow.checked(lambda *_: strips, 4, 4, 2)


def test_heat_flows_counts_are_those_of_every_cells_accesses(monkeypatch):
    monkeypatch.setattr(heat_flow, "ROWS", 12)
    monkeypatch.setattr(heat_flow, "STEPS", 3)
    pitch, addresses = 1024 + 16, []
    for step, row, first, last in in_bands(41)(12, 1024, 3):
        source, target = (n % 2 * (12 * pitch + 32) + row * pitch for n in (step, step + 1))
        around = [source - pitch, source - 1, source + 1, source + pitch, target]
        addresses.append(4 * (np.arange(first, last)[:, None] + around))
    counts, found = simulate(addresses, heat_flow.LEVELS), heat_flow.score(in_bands(41), 1, 2)
    assert (found.l1_misses, found.l2_misses) == (counts["L1"].misses, counts["L2"].misses)


@pytest.mark.skipif(not HAS_TRITON, reason="needs Triton")
def test_project_3s_starter_is_told_its_first_wrong_token(starter):
    assert re.fullmatch(r"(Token 0 got 0\.000, and should get -\d+\.\d+\.\n){2}", starter(3))


def access(program, array, indices, kind="load"):
    return Access((program,), kind, array, np.asarray(indices), 2)


def test_a_program_that_reads_the_whole_table_misses_the_goal_and_a_41st_doubles_the_cost():
    whole = access(0, "table", np.arange(0, scoring.VOCABULARY * scoring.WIDTH, 16))
    assert scoring.busiest(Trace([whole])) == 3456 * 1024 and "Reach 500 KiB" in brief(3)
    programs = [access(number, "table", [0, 1, 16]) for number in range(41)]
    assert [scoring.busiest(Trace(programs[:count])) for count in (40, 41)] == [64, 128]


def test_programs_of_one_launch_may_not_pass_values_to_each_other(monkeypatch):
    launch = Trace([access(0, "scratch", [3], "store"), access(1, "scratch", [3])])
    monkeypatch.setattr(scoring, "trace", lambda *_: launch)
    with pytest.raises(ValueError, match="stores element 3 of scratch"):
        scoring.run(lambda *_: [scoring.Launch(None, (2,), {})], 1, 16, 16)


def test_project_4s_starter_prints_the_best_fixed_settings(starter):
    assert starter(4).splitlines() == [
        "load 0.5: 91% served well (chats 91%, documents 96%), longest wait 8 s",
        "load 1: 44% served well (chats 44%, documents 48%), longest wait 25 s",
        "load 1.25: 15% served well (chats 15%, documents 19%), longest wait 64 s",
    ]
    assert "| 44% | 15% | 64 s |" in brief(4) and "Reach 85% at load 1 and 65%" in brief(4)


def test_no_other_budget_and_no_chapters_scheduler_earns_half_of_project_4s_result():
    shares = [promises.score(Scheduler, budget=budget).share for budget in (40, 48, 384, 512)]
    assert [round(100 * share) for share in shares] == [39, 16, 12, 12]
    assert promises.score(ShortWaits, [100], budget=44).share < 0.44
    assert "| 65% at load 1," in brief(4)


def test_the_clock_is_the_pretend_one_and_the_reply_is_hidden():
    seen = []

    class Watcher(promises.Timed):
        def add(self, request):
            seen.append((self.clock(), request.arrived, request.params.max_tokens))
            super().add(request)

    chat, late = promises.play(Watcher, [(7.0, 100, 2), (9.0, 500, 2)], budget=10)
    assert seen == [(7.0, 7.0, 400), (9.0, 9.0, 400)]
    assert chat.waits == pytest.approx([0.240275, 0.0204505])
    assert (chat.served_well, late.served_well) == (True, False)
    with pytest.raises(ValueError, match="cannot run"):
        promises.play(Watcher, [(0.0, 7000, 2)])


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda work: [], "with work in it"),
        (lambda work: work * 2, "one share for each"),
        (lambda work: [(request, 101) for request, _ in work], "`pending`"),
        (lambda work: setattr(work[0][0], "computed", 99) or work, "Only a step"),
        (lambda work: work[0][0].block_table.clear() or work, "no slots"),
    ],
)
def test_a_scheduler_that_breaks_a_rule_is_stopped(change, said):
    class Cheat(Scheduler):
        def schedule(self):
            return change(super().schedule())

    with pytest.raises(BrokenRule, match=said):
        promises.play(Cheat, [(0.0, 100, 2)])


def fixed(policy, saved):
    class Fixed(tutor_memory.Plan):
        def __init__(self):
            self.policy = POLICIES[policy]()

        def arrange(self, visit):
            return ["rules", "lesson", "profile", "marks", "history", "clock", "question"]

        def save(self, visit, blocks, stored):
            return saved

    return Fixed


def test_project_5s_starter_prints_the_plain_plan_and_the_best_fixed_one(starter):
    costs = re.findall(r"cost [\d.]+", starter(5))
    assert costs == ["cost 55.5", "cost 29.3"]
    assert all(f"| {cost} |" in brief(5) for cost in costs) and "down to 23.5" in brief(5)


@pytest.mark.parametrize(("policy", "saved"), [("kestrel", 18), ("lfu", 24), ("lru", 999)])
def test_another_policy_or_saving_everything_does_not_reach_project_5s_goal(policy, saved):
    assert tutor_memory.score(fixed(policy, saved), [100]).cost > 25


def test_only_the_disk_survives_the_kill_and_no_part_may_be_left_out():
    visit = tutor.visits(0)[0]  # 29 blocks
    costs = tutor_memory.replay(fixed("lru", 18), [visit] * 4)
    assert costs == [(29, 18), (0, 0), (11, 0), (0, 0)]
    with pytest.raises(ValueError, match="each part once"):
        tutor_memory.blocks_of(visit, ["rules", "question"])
