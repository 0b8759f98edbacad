"""Questions on the memory wall (day 1)."""

from random import Random

from kestrel.course.quiz.distractors import three_around
from kestrel.course.quiz.mutants import Mutation, Part, which_change
from kestrel.course.quiz.question import Question, choice_of, sum_of
from kestrel.lessons.locality.lines import LINE


def bandwidth_of_chasers(dice: Random) -> Question:
    cores, latency = dice.choice([2, 4, 6, 8]), dice.choice([64, 80, 128, 160])
    room, pointers = dice.choice([10, 12, 16]), dice.choice([4, 5, 8, 20, 24, 32])
    flying = min(room, pointers)
    one_core = flying * LINE / latency
    connection = 10 * max(1, int(cores * one_core) // 10 + dice.choice([-1, 1, 2, 3]))
    answer = round(min(cores * one_core, connection), 3)
    return sum_of(
        "bandwidth_of_chasers",
        f"Each of {cores} cores chases {pointers} pointers at once, through shuffled chains. Every "
        f"read misses all the caches, takes {latency} ns, and fetches a line of 64 bytes. A core "
        f"can track at most {room} outstanding misses. The cores share a connection to memory "
        f"that can carry {connection} GB/s. How many GB/s do they fetch in all?",
        answer,
        {
            round(cores * one_core, 3): "That is more than the shared connection can carry.",
            round(cores * max(room, pointers) * LINE / latency, 3): "A core has one read in flight "
            "for each pointer, up to the number that it can track. Take the smaller of the two.",
            round(cores * LINE / latency, 3): "That is one read in flight on each core. Reads from "
            "different pointers do not wait for each other.",
            round(one_core, 3): "That is one core's share.",
            connection: "That is the most that the connection can carry. Do the cores fill it?",
        },
        f"A core keeps min({pointers}, {room}) = {flying} reads in flight. It fetches {flying} × "
        f"64 bytes every {latency} ns, and a byte a nanosecond is 1 GB/s, so that is {one_core:g} "
        f"GB/s. The {cores} cores could fetch {cores * one_core:g} GB/s. The smaller of that and "
        f"the connection's {connection} is {answer:g} GB/s.",
    )


def last_read_arrives(dice: Random) -> Question:
    latency, count = dice.choice([60, 70, 80, 90, 110, 120]), dice.choice([7, 8])
    while True:
        rounds: dict[str, int] = {}  # how many waits each value is from the start
        code = []
        for n, value in enumerate("abcdefgh"[:count]):
            needs = dice.sample(list(rounds), min(n, dice.choice([0, 1, 1, 2])))
            rounds[value] = 1 + max((rounds[each] for each in needs), default=0)
            code.append(f"{value} = trail[{' + '.join(sorted(needs)) or 4096 * n}]")
        longest = max(rounds.values())
        if 3 <= longest <= 5:
            break
    listing = "\n".join(code)
    arrivals = ", ".join(f"`{value}` {latency * waits}" for value, waits in rounds.items())
    return sum_of(
        "last_read_arrives",
        f"Each of these reads misses, and takes {latency} ns. The core executes out of order: it "
        "starts each read as soon as its address is known, and has room to track them all. "
        "Additions take no time, and nothing is prefetched. After how many nanoseconds have all "
        f"the values arrived?\n\n```python\n{listing}\n```",
        longest * latency,
        {
            count * latency: "That is one read after another. A read waits only for the values "
            "that its address is made from.",
            latency: "They cannot all start at once. Some addresses come from earlier reads.",
            (longest - 1) * latency: "That is when the last read starts. It must still arrive.",
        },
        f"A value arrives {latency} ns after the latest value in its address. In nanoseconds, the "
        f"arrivals are: {arrivals}. The longest chain has {longest} reads, and takes "
        f"{longest * latency} ns.",
    )


def after_the_upgrade(dice: Random) -> Question:
    rate, bits = dice.choice([4, 6, 8, 10, 12]), dice.choice([4, 8])
    memory, arithmetic = dice.choice([1.5, 2, 2.5]), dice.choice([3, 5])
    users = dice.choice([4, 6, 8])
    each = rate * memory * 16 / bits

    def option(speed: float) -> str:
        return f"{speed:g} tokens a second"

    faster = "Faster arithmetic does not help a loop that is waiting for memory."
    shared = "One pass over the weights makes a token for every conversation, so none is slowed."
    slips = {
        option(each * arithmetic): faster,
        option(each * users): "That is the total. Each conversation gets one token from a pass.",
        option(rate * memory): "Fewer bits for each weight mean fewer bytes for each token.",
        option(rate * 16 / bits): "More bandwidth makes each pass over the weights shorter.",
        option(round(each / users, 2)): shared,
        option(each * arithmetic * users): "That is a total, and arithmetic is not the limit.",
    }
    return choice_of(
        dice,
        "after_the_upgrade",
        f"With 16-bit weights, an engine gives one conversation {rate} tokens a second. It moves "
        f"to a machine with {memory:g} times the bandwidth and {arithmetic} times the arithmetic "
        f"speed. There it stores {bits}-bit weights, and serves {users} conversations in each pass "
        "over them. On both machines it runs at the limit set by reading the weights from memory. "
        "What does each conversation get now?",
        option(each),
        three_around(dice, option(each), slips, lambda text: float(text.split()[0])),
        f"A pass takes the weights' bytes divided by the bandwidth. There are 1/{16 // bits} as "
        f"many bytes, and they arrive {memory:g} times as fast, so there are {rate} × "
        f"{16 // bits} × {memory:g} = {each:g} passes a second. Each pass gives every conversation "
        "one token. The arithmetic speed plays no part.",
    )


def _timed_runs(dice: Random) -> str:
    usual = dice.choice([20, 25, 40, 50])
    runs = dice.sample([usual - 4, usual - 2, usual, usual + 5, 4 * usual], 5)
    return f"gb_per_s({[10 * usual, *runs]}, {dice.choice([100, 200, 300])}, {dice.choice([2, 4])})"


_BANDWIDTH = Part(
    "A loop reads `millions` million elements of `itemsize` bytes. It is run six times, and `ms` "
    "lists the times in milliseconds, in order. This should leave out the warm-up, and turn the "
    "median time into GB/s.",
    """
    def gb_per_s(ms, millions, itemsize):
        counted = ms[1:]
        runs = sorted(counted)
        typical = runs[len(runs) // 2]
        size = millions * 10**6 * itemsize
        return round(size / typical / 10**6, 1)
    """,
    [
        Mutation("ms[1:]", "ms", "That counts the first run, which is the warm-up."),
        Mutation("ms[1:]", "ms[:-1]", "That leaves out the last run. The warm-up is the first."),
        Mutation("sorted(counted)", "list(counted)", "A median needs the times in order of size."),
        Mutation(
            "sorted(counted)",
            "sorted(counted + ms[:1])",
            "That puts the warm-up back among the runs.",
        ),
        Mutation(
            "runs[len(runs) // 2]",
            "sum(runs) / len(runs)",
            "That takes the mean, which one interrupted run moves a long way.",
        ),
        Mutation("runs[len(runs) // 2]", "runs[0]", "That is the fastest run, and not the median."),
        Mutation("* itemsize", "* 8", "Only some kinds of element have 8 bytes."),
        Mutation("* itemsize", "* itemsize * 8", "That counts bits. A rate in GB/s counts bytes."),
        Mutation("/ 10**6,", "/ 2**20,", "Rates are in powers of ten: a GB is a billion bytes."),
        Mutation("/ 10**6,", "/ 10**3,", "Bytes in a millisecond, divided by 1,000, give MB/s."),
    ],
    _timed_runs,
)


def fix_the_stopwatch(dice: Random) -> Question:
    return which_change(dice, "fix_the_stopwatch", _BANDWIDTH)


QUESTIONS = [bandwidth_of_chasers, last_read_arrives, after_the_upgrade, fix_the_stopwatch]
