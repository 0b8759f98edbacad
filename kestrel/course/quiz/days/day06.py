"""Questions on finding the bottleneck (day 6)."""

from random import Random

from kestrel.course.quiz.listing import listed, table_rows
from kestrel.course.quiz.mutants import Mutation, Part, which_change
from kestrel.course.quiz.question import Question, choice_of, sum_of


def two_loops_under_a_roof(dice: Random) -> Question:
    peak, bandwidth = dice.choice([100, 200, 400]), dice.choice([10, 20, 25])
    ridge = peak / bandwidth
    low, high = dice.choice([0.5, 1, 2]), dice.choice([n for n in (10, 20, 50, 80) if n > ridge])
    light, heavy = dice.choice([200, 400, 600, 1000]), dice.choice([100, 200, 300])  # MB
    computing = low * light / peak, high * heavy / peak  # milliseconds
    moving = light / bandwidth, heavy / bandwidth
    answer = sum(map(max, computing, moving))
    return sum_of(
        "two_loops_under_a_roof",
        f"A core has a peak of {peak} GFLOP/s and a bandwidth of {bandwidth} GB/s. A program runs "
        f"one loop, and then another. The first moves {light} MB at an intensity of {low:g} FLOP "
        f"per byte. The second moves {heavy} MB at {high} FLOP per byte. By the roofline, what is "
        "the least time for the program, in milliseconds?",
        round(answer, 3),
        {
            round(sum(computing) + sum(moving), 3): "Inside one loop, arithmetic and memory "
            "overlap. Take the larger time, not the sum.",
            round(sum(moving), 3): "That treats both loops as memory-bound. Find the ridge.",
            round(sum(computing), 3): "That treats both loops as compute-bound. Find the ridge.",
        },
        f"The ridge is at {peak} / {bandwidth} = {ridge:g} FLOP per byte. The first loop is below "
        f"it, so its bytes set its time: {light} MB / {bandwidth} GB/s = {moving[0]:g} ms. The "
        f"second is above it, so its arithmetic does: {high * heavy:,} MFLOP / {peak} GFLOP/s = "
        f"{computing[1]:g} ms. One follows the other, so the total is {answer:g} ms.",
    )


def best_use_of_a_day(dice: Random) -> Question:
    names = dice.sample(["load", "blur", "scale", "sharpen", "rotate", "save"], 4)
    while True:
        times = [12 * n for n in dice.sample(range(2, 11), 4)]
        gains = dice.sample([1.2, 1.5, 2, 3, 4, 6, 12], 4)
        saved = [round(time - time / gain) for time, gain in zip(times, gains, strict=True)]
        best = saved.index(max(saved))
        if len(set(saved)) == 4 and (times[best] < max(times) or dice.random() < 0.15):
            break
    options = [f"`{name}`" for name in names]
    rows = zip(options, times, (f"{gain:g}×" for gain in gains), strict=True)
    return choice_of(
        dice,
        "best_use_of_a_day",
        "A program runs four functions, one after another. The table gives each one's time in a "
        "profile, and how many times as fast you could make it. You have time to improve only "
        "one. Which makes the whole program fastest?\n\n"
        f"| Function | Time, ms | Possible speed-up |\n|---|---|---|\n{table_rows(rows)}",
        options[best],
        {
            option: f"That takes {time} ms down to {time - less}, and saves only {less}. Neither "
            "the time nor the speed-up decides alone."
            for option, time, less in zip(options, times, saved, strict=True)
        },
        "By Amdahl's law, only the improved function's time shrinks. It saves its time minus its "
        f"time divided by the speed-up. From the top, the savings are {listed(saved)} ms. "
        f"The largest is that of {options[best]}.",
    )


def fastest_despite_misses(dice: Random) -> Question:
    penalty, best = dice.choice([20, 50, 100]), dice.randrange(4)
    while True:
        accesses = sorted(dice.sample([10, 20, 30, 40, 60, 80, 100, 200], 4))  # millions
        missing = sorted(dice.sample([1, 2, 4, 5, 10, 20, 30, 50], 4), reverse=True)  # per cent
        times = [n * (100 + m * penalty) // 100 for n, m in zip(accesses, missing, strict=True)]
        if len(set(times)) == 4 and times[best] == min(times):
            break
    options, sums = [], []
    for count, rate, time in zip(accesses, missing, times, strict=True):
        options.append(f"{count} million accesses, at a hit rate of {100 - rate}%")
        sums.append(f"{count} × (1 + {rate / 100:g} × {penalty}) = {time}")
    return choice_of(
        dice,
        "fastest_despite_misses",
        f"Four programs give the same result. Every access takes 1 ns, and a miss takes {penalty} "
        "ns more. Accesses do not overlap, and nothing else takes time. Which program is fastest?",
        options[best],
        {
            option: f"That takes {working} ms, and another takes less. Neither the hit rate nor "
            "the number of accesses decides alone."
            for option, working in zip(options, sums, strict=True)
        },
        "The time is the number of accesses times the average cost of one, and a million "
        f"nanoseconds is 1 ms. The fastest takes {sums[best]} ms. The others take "
        f"{listed(sorted(times)[1:])} ms.",
    )


_SLIDE = Part(
    "This should return the sum of every window of `size` neighbours, by sliding a running total.",
    """
    def slide(values, size):
        total = sum(values[: size - 1])
        sums = []
        for j in range(len(values) - size + 1):
            total += values[j + size - 1]
            sums.append(total)
            total -= values[j]
        return sums
    """,
    [
        Mutation(
            "[: size - 1]",
            "[:size]",
            "The loop adds the first window's last value, so that counts it twice.",
        ),
        Mutation("[: size - 1]", "[1 : size - 1]", "The first window starts with the first value."),
        Mutation("- size + 1)", "- size)", "That stops before the last window."),
        Mutation("- size + 1)", "- size + 2)", "The last window would then run past the end."),
        Mutation("[j + size - 1]", "[j + size - 2]", "That adds a value that is already inside."),
        Mutation("[j + size - 1]", "[j + size]", "That is the value just after the window."),
        Mutation("-= values[j]", "-= values[j + 1]", "The window's first value is what leaves."),
        Mutation("-= values[j]", "-= values[j - 1]", "That value is not in this window."),
    ],
    lambda dice: f"slide({dice.sample(range(1, 10), 6)}, {dice.randint(3, 4)})",
)


def fix_the_window(dice: Random) -> Question:
    return which_change(dice, "fix_the_window", _SLIDE)


QUESTIONS = [two_loops_under_a_roof, best_use_of_a_day, fastest_despite_misses, fix_the_window]
