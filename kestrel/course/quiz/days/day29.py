"""Questions on launches and graphs (day 29)."""

from random import Random

from kestrel.course.quiz.question import Question, choice_of, sum_of
from kestrel.engine.padding import pad_to_graph
from kestrel.kernels.interface import Span


def when_the_card_finishes(dice: Random) -> Question:
    while True:
        launch = dice.choice([8, 10, 12, 15, 20])
        durations = dice.choices(range(2, 7), k=4) + dice.sample(range(25, 55, 5), 2)
        dice.shuffle(durations)
        ends, card_free = [], 0
        for launched, duration in enumerate(durations, 1):
            card_free = max(card_free, launched * launch) + duration
            ends.append(card_free)
        if card_free > launch + sum(durations):
            break
    return sum_of(
        "when_the_card_finishes",
        f"From time 0, the CPU launches six kernels, one after another. Each launch takes {launch} "
        "µs, and the CPU never waits for the card. The card runs one kernel at a time, in order, "
        f"and can start one only when its launch has ended. The kernels take `{durations}` µs. "
        "After how many microseconds does the last one end?",
        card_free,
        {
            6 * launch + sum(durations): "The CPU and the card work at the same time, so launches "
            "overlap with kernels.",
            max(6 * launch, sum(durations)): "The slower side's total is only an estimate. No "
            "kernel can start before its own launch ends, so follow them one by one.",
            launch + sum(durations): "That is the time as a graph. Launch by launch, the card "
            "sometimes has nothing to run.",
        },
        f"The launches end at `{[launch * n for n in range(1, 7)]}`. A kernel starts when its "
        "launch and the kernel before it have both ended. So the kernels end at "
        f"`{ends}`.",
    )


def rows_of_padding(dice: Random) -> Question:
    sizes = dice.choice([[1, 2, 4, 8], [1, 4, 8], [2, 4, 8]])
    while True:
        needs = sorted(dice.choices(range(1, 8), k=dice.randint(9, 10)))
        running = [sum(need > step for need in needs) for step in range(needs[-1])]
        if 3 in running and set(running) & {5, 6, 7}:
            break
    padded = [pad_to_graph([Span([0], 1, [0], True)] * n, sizes, 99) for n in running]
    added = [len(spans) - n if spans else 0 for spans, n in zip(padded, running, strict=True)]
    return sum_of(
        "rows_of_padding",
        f"An engine has graphs of the sizes `{sizes}`. Its running requests are all decoding, and "
        f"need `{needs}` more steps. No other request arrives. Each step uses the smallest graph "
        "that holds it, or runs eagerly if there is none. How many rows of padding are computed "
        "until all have finished?",
        sum(added),
        {
            sum(8 - n for n in running if n <= 8): "A step is padded to the smallest size that "
            "holds it, and not always to the largest.",
            sum(added) + sum(16 - n for n in running if n > 8): "A step that is too large for "
            "every graph runs eagerly, with no padding.",
            sum(map(bool, added)): "That counts the steps that are padded. Count their added rows.",
        },
        f"The steps have `{running}` requests. Those with more than 8 run eagerly. The others are "
        f"rounded up to a size, so the rows added are `{added}`. The sum is {sum(added)}.",
    )


def what_the_replay_writes(dice: Random) -> Question:
    a, b, c, d, e, f = dice.sample(range(1, 10), 6)
    factor, later = dice.sample([2, 3, 10], 2)
    recorded = x = [a, b]
    early, late = dice.sample([0, 1], 2)
    lines = [f"x[{early}] = {c}", f"x = np.array({[d, e]})", f"x[{late}] = {f}"]
    x[early] = c
    x = [d, e]
    x[late] = f
    lines.insert(dice.randint(0, 3), f"factor = {later}")
    wrong, why = dice.choice(
        [
            (x, "A recording holds the first array's address. It never looks at the variable `x`."),
            ([a, b], "A recording holds an array's address, so it sees a write into that array."),
            (
                [f if n == late else c for n in range(2)],
                "The second write goes into the new array, which the recording knows nothing of.",
            ),
        ]
    )
    frozen = "The factor was passed as a plain number, so the recording keeps its old value."

    def out(values: list[int], times: int) -> str:
        return f"`{[value * times for value in values]}`"

    listing = "\n".join(lines)
    return choice_of(
        dice,
        "what_the_replay_writes",
        "The kernel `scale(x, factor, out)` writes `x * factor` into `out`. `record` is the "
        "chapter's: like a CUDA graph, it runs a step once, and keeps each kernel call with its "
        "arguments. What does `out` hold at the end?\n\n"
        f"```python\nx, factor, out = np.array({[a, b]}), {factor}, np.array([0, 0])\n"
        f"replay = record(lambda: scale(x, factor, out))\n{listing}\nreplay()\n```",
        out(recorded, factor),
        {
            out(wrong, later): "\n\n".join([why, frozen]),
            out(wrong, factor): why,
            out(recorded, later): frozen,
        },
        f"The recording holds the first array, and the number {factor}. `x[{early}] = {c}` writes "
        f"into that array, which becomes `{recorded}`. The other lines only change Python's "
        f"variables, or the new array. So the replay writes {out(recorded, factor)}.",
    )


QUESTIONS = [when_the_card_finishes, rows_of_padding, what_the_replay_writes]
