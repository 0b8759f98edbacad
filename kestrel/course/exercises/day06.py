"""Find the bottleneck."""

from kestrel.course.checking.exercise import Exercise, Heavy, number

EXERCISES = [
    Heavy("day06", "tuned_blur"),
    Exercise(
        name="least_milliseconds",
        solution=60,
        check=number(
            60,
            {
                2: "That is the time for the arithmetic. Is memory slower?",
                40: "The result has to be written, too.",
                62: "Arithmetic and memory work at the same time, so take the larger.",
            },
            "Work out one time from the bytes and one from the operations.",
            within=0.01,
        ),
        hints=("Each element costs 12 bytes and 2 operations.",),
        explanation="1.2 GB takes 60 ms, and the arithmetic 2 ms. The intensity is 1/6 and the "
        "ridge is at 5, so faster arithmetic would gain nothing.",
    ),
]
