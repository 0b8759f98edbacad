"""The KV cache."""

from typing import Any

from kestrel.course.checking.exercise import Exercise, Heavy, Wrong, attempt, brief, number


def batch_limit(bandwidth: float, weight_bytes: int, kv_bytes: int, contexts: list[int]) -> float:
    step_bytes = weight_bytes + kv_bytes * sum(contexts)
    return len(contexts) * bandwidth / step_bytes


def _check_batch_limit(function: Any) -> str:
    cases = [
        ([0], "With no context, this is day 1's formula."),
        ([50], "A step reads the KV of every token in the context too."),
        ([0, 0], "One pass over the weights makes a token for each conversation."),
        ([10, 40, 100], "The weights are read once, and each conversation's KV once."),
    ]
    for contexts, why in cases:
        found = attempt(function, 1000, 100, 2, list(contexts))
        right = batch_limit(1000, 100, 2, contexts)
        if not isinstance(found, int | float) or not abs(found - right) < 1e-6 * right:
            call = f"batch_limit(1000, 100, 2, {contexts})"
            raise Wrong(f"{call} gave {brief(found)}, and should give {right:g}. {why}")
    one, many = (function(20e9, 269e6, 23_040, [2000] * count) for count in (1, 1000))
    return (
        f"At 20 GB/s, with 2,000 tokens each, one conversation gets {one:.0f} tokens a second, and "
        f"a thousand share {many:.0f}. No number of them gets past bandwidth / one's KV."
    )


EXERCISES = [
    Heavy("day19", "MyContiguousCache"),
    Exercise(
        name="kv_mebibytes",
        solution=1024,
        check=number(
            1024,
            {
                4096: "Only KV heads leave anything behind. Queries are not kept.",
                512: "There is a key and a value, and each number takes two bytes.",
                32: "That is one layer.",
                1074: "That is in MB. A MiB is 2**20 bytes.",
            },
            "Multiply layers, 2, KV heads, head_dim, bytes and tokens.",
            within=0.002,
        ),
        hints=("One token needs $32 \\times 2 \\times 8 \\times 128 \\times 2$ bytes.",),
        explanation="128 KiB a token. Without grouped queries it would be four times as much.",
    ),
    Exercise(
        name="batch_limit",
        solution=batch_limit,
        check=_check_batch_limit,
        hints=("How many bytes does one step read, and how many tokens does it make?",),
    ),
]
