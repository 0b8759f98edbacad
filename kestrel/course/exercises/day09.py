"""Unrolling and vectors."""

from kestrel.course.checking.exercise import Exercise, Heavy, number

EXERCISES = [
    Heavy("day09", "split_chain_dot"),
    Exercise(
        name="floats_in_flight",
        solution=128,
        check=number(
            128,
            {
                8: "That is the number of vector accumulators. Each has 16 lanes.",
                64: "That keeps one unit busy, and there are two.",
                32: "That is how many start in one tick. For how many ticks is each under way?",
            },
            "Multiply what starts in each tick by the ticks that each takes.",
        ),
        hints=("It is day 1's formula: work in flight is the rate times the latency.",),
        explanation="4 ticks × 2 units × 16 lanes. A plain loop offers one, and so can reach "
        "less than 1% of this core's peak.",
    ),
    Heavy("day09", "vector_squares"),
]
