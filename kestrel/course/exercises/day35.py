"""When not every token has KV."""

from collections.abc import Iterator
from functools import cache
from itertools import product
from numbers import Integral
from typing import Any

from kestrel.course.checking.exercise import Exercise, Wrong, attempt, brief, number
from kestrel.hybrid.rules import longest_hit
from kestrel.lessons.traffic.snapshots import ragged_chats, replay
from kestrel.lessons.traffic.trace import Trace

MOST_AGAIN, MOST_SNAPSHOTS = 0.01, 1.2  # of the reusable blocks; for each request
Case = tuple[list[bool], list[bool], int]


def _cases() -> Iterator[Case]:
    """Shortest first: every input of up to three blocks, then states alone, then a real window."""
    for blocks in range(7):
        patterns = list(product((True, False), repeat=blocks))
        kvs = patterns if blocks <= 3 else patterns[:1]
        for reach, has_kv, has_state in product((1, 2, 3), kvs, patterns):
            yield list(has_kv), list(has_state), reach
    for cached in (31, 32):
        yield [n != 45 for n in range(50)], [not 0 <= n - cached - 5 < 3 for n in range(50)], 32
        yield [n != 45 for n in range(50)], [0 <= n - 5 < cached for n in range(50)], 32


def _cause(found: Any, right: int, case: Case) -> str:
    has_kv, has_state, reach = case
    if not isinstance(found, Integral) or not 0 <= int(found) <= len(has_kv):
        return f"Return a number of blocks, from 0 to {len(has_kv)}."
    if (skipped := int(found)) < right:
        if right < reach:
            return "A prefix that is shorter than `reach` needs the state of only its own blocks."
        if not all(has_state[:right]):
            return "A missing state does no harm, once it is more than `reach` blocks back."
        return f"Everything that it takes to skip {right} is cached."
    if not all(has_kv[:skipped]):
        return f"Block {has_kv.index(False)} has no KV, and full attention needs every block's."
    gap = has_state.index(False, max(skipped - reach, 0))
    return f"To skip {skipped} takes the state of block {gap}, which is not cached."


def _check_hit(function: Any) -> str:
    cases = list(_cases())
    for has_kv, has_state, reach in cases:
        found = attempt(function, list(has_kv), list(has_state), reach)
        right = longest_hit(has_kv, has_state, reach)
        if not isinstance(found, Integral) or found != right:
            raise Wrong(
                f"longest_hit({has_kv}, {has_state}, {reach}) gave {brief(found)}, and should give "
                f"{right}. {_cause(found, right, (has_kv, has_state, reach))}"
            )
    return f"It agrees with the engine's rule on {len(cases)} inputs."


def place_snapshots(blocks: int, shared: int) -> list[int]:
    return [blocks, shared]


@cache
def _services() -> dict[str, Trace]:
    chats = ragged_chats(600)
    return {"short": chats, "long": [[b"a", b"b", b"c", *prompt] for prompt in chats]}


def _check_places(function: Any) -> str:
    @cache
    def place(blocks: int, shared: int) -> list[int]:
        found = attempt(function, blocks, shared)
        places: list[Any] = list(found) if hasattr(found, "__iter__") else [None]
        if not all(isinstance(each, Integral) for each in places):
            raise Wrong(
                f"place_snapshots({blocks}, {shared}) gave {brief(found)}. "
                "Return a list of whole numbers."
            )
        return places

    for length, trace in _services().items():
        bill = replay(trace, place)
        again, each = bill.again / bill.reusable, bill.snapshots / len(trace)
        said = (
            f"With {length} system prompts, it keeps {each:.2f} snapshots for each request, and "
            f"computes {again:.1%} of the reusable blocks again."
        )
        if each > MOST_SNAPSHOTS:
            raise Wrong(
                f"{said} The most allowed is {MOST_SNAPSHOTS} snapshots. "
                "Most places in a prompt are never resumed from."
            )
        if again > MOST_AGAIN:
            keeps_the_end = 9 in place(9, 0)
            advice = (
                "A new chat shares only its system prompt with the others. Where does that end?"
                if keeps_the_end
                else "A chat's next turn starts with the whole of this prompt."
            )
            raise Wrong(f"{said} The most allowed is {MOST_AGAIN:.0%}. {advice}")
    return said


EXERCISES = [
    Exercise(
        name="blocks_per_snapshot",
        solution=96,
        check=number(
            96,
            {
                48: "A number of the state is a float32, which takes four bytes.",
                192: "A token has a key and a value, and each of their numbers takes two bytes.",
                1536: "That is tokens. A block has 16 of them.",
                32: "There are 18 recurrent layers, and only 6 with full attention.",
            },
            "Divide the bytes of all the recurrent layers' matrices by those of one block.",
            within=0.01,
        ),
        hints=("A block is 16 tokens, in all 6 layers, with a key and a value for each KV head.",),
        explanation="18 x 16 x 128 x 128 x 4 bytes, over 16 x 6 x 2 x 2 x 256 x 2 bytes.",
    ),
    Exercise(
        name="longest_hit",
        solution=longest_hit,
        check=_check_hit,
        hints=(
            "Write the test for one n first: can exactly n blocks be skipped?",
            "A smaller n can fail where a larger one passes, so do not stop at a missing state.",
            "`has_state[max(n - reach, 0) : n]` is what must be cached. Try n from the top down.",
        ),
        explanation="The engine's rule goes through the blocks once, and counts states in a row.",
    ),
    Exercise(
        name="place_snapshots",
        solution=place_snapshots,
        check=_check_places,
        hints=(
            "Where does the next turn of this chat stop matching this prompt?",
            "If this prompt parted from the earlier ones at some place, later prompts may too.",
        ),
    ),
]
