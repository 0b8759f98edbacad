"""More than one machine."""

import math
from functools import cache
from typing import Any

from kestrel.course.checking.exercise import Exercise, Wrong, attempt, brief, call_text, number
from kestrel.lessons.traffic.fleet import simulate
from kestrel.lessons.traffic.trace import Trace
from kestrel.lessons.traffic.workloads import generate

REPLICAS, CAPACITY, LEAST_HITS, MOST_IMBALANCE = 8, 300, 0.55, 1.2


def fetch_seconds(
    tokens: int, token_bytes: int, bandwidth: float, latency: float, per_trip: int
) -> float:
    blocks = tokens // 16
    return math.ceil(blocks / per_trip) * latency + 16 * blocks * token_bytes / bandwidth


def _check_fetch(function: Any) -> str:
    for *case, why in [
        (16, 1000, 8000, 0, 1, "With no latency, it is the bytes over the bandwidth."),
        (16, 0, 8000, 0.5, 1, "A round trip costs `latency`, even if it carries nothing."),
        (64, 0, 8000, 0.5, 2, "One trip carries `per_trip` blocks."),
        (80, 0, 8000, 0.5, 2, "A trip that is not full costs as much latency as one that is."),
        (47, 1000, 8000, 0.5, 2, "Only whole blocks are stored, so only they are fetched."),
        (15, 1000, 8000, 0.5, 2, "With no whole block, there is no trip."),
        (160, 300, 5000, 0.25, 3, "Use all five arguments."),
    ]:
        found, right = attempt(function, *case), fetch_seconds(*case)  # type: ignore[arg-type]
        if not isinstance(found, int | float) or not abs(found - right) < 1e-9:
            call = call_text(function, case)
            raise Wrong(f"{call} gave {brief(found)}, and should give {right:g}. {why}")
    return "It pays for each trip, and for each byte of the whole blocks."


def choose_replica(matches: list[int], loads: list[float]) -> int:
    return max(range(len(matches)), key=lambda n: matches[n] - 0.1 * loads[n])


@cache
def _chats() -> Trace:
    return [[b"one system prompt", *request] for request in generate("chat", 1500)]


def _check_route(function: Any) -> str:
    def route(matches: list[int], loads: list[float]) -> int:
        last = len(matches) - 1
        if (chosen := function(matches, loads)) not in range(last + 1):
            raise Wrong(f"It gave {brief(chosen)}. Return a number from 0 to {last}.")
        return int(chosen)

    attempt(function, [0] * REPLICAS, [0.0] * REPLICAS)
    found = simulate(_chats(), REPLICAS, CAPACITY, route)
    said = (
        f"The hit ratio is {found.hit_ratio:.2f}, and the busiest replica does "
        f"{found.imbalance:.2f} times its share."
    )
    if found.imbalance > MOST_IMBALANCE:
        raise Wrong(
            f"{said} The most allowed is {MOST_IMBALANCE}. Every chat starts with the same block, "
            "so a small match must not outweigh a large load."
        )
    if found.hit_ratio < LEAST_HITS:
        raise Wrong(
            f"{said} The hit ratio must reach {LEAST_HITS}. A long match is worth going to a "
            "somewhat busier replica."
        )
    for replicas in (2, 12):
        try:
            simulate(_chats()[:30], replicas, CAPACITY, route)
        except (Wrong, IndexError) as error:
            raise Wrong(
                f"It works for {REPLICAS} replicas, but not for {replicas}. "
                f"There are `len(matches)` of them. ({error})"
            ) from None
    return said


EXERCISES = [
    Exercise(
        name="break_even_megabits",
        solution=129,
        check=number(
            129,
            {
                16.1: "That is megabytes. A network's speed is given in bits, and a byte has 8.",
                123: "For a network, a megabit is 1,000,000 bits, not 2 to the power of 20.",
                129e6: "That is bits. A megabit is a million of them.",
            },
            "Find how many bytes of KV the prefill makes in one second.",
            within=0.02,
        ),
        hints=("Fetching wins if the network delivers KV faster than the processor makes it.",),
        explanation="700 x 23,040 is 16.1 MB a second, or 129 million bits.",
    ),
    Exercise(
        name="fetch_seconds",
        solution=fetch_seconds,
        check=_check_fetch,
        hints=("Count the blocks first. One division rounds down, and the other up.",),
    ),
    Exercise(
        name="choose_replica",
        solution=choose_replica,
        check=_check_route,
        hints=(
            "Give each replica one score, which rises with its match and falls with its load.",
            "A load is the sum of about ten requests' work. Try weighing it well below 1.",
        ),
    ),
    Exercise(
        name="decode_side_tokens",
        solution=16,
        check=number(
            16,
            {
                0: "Logits are not stored, so the last token has to run, and its block with it.",
                1: "Blocks are fetched whole, and the block with the last token is not fetched.",
                2048: "The first replica has put the blocks in the shared tier.",
            },
            "Day 24's rule holds: a request never reuses the block that holds its last token.",
        ),
        hints=("2,048 tokens are exactly 128 blocks.",),
    ),
]
