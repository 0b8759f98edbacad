"""Questions on registers (day 14)."""

from random import Random

from kestrel.course.quiz.listing import listed
from kestrel.course.quiz.question import Question, choice_of, sum_of
from kestrel.lessons.gpu.cards import T4, WARP
from kestrel.lessons.gpu.occupancy import MAX_REGISTERS, limits, occupancy


def registers_with_fewest_warps(dice: Random) -> Question:
    def fewest(floats: int, spare: int) -> int:
        return next(2**n for n in range(12) if floats // (2**n * WARP) + spare <= MAX_REGISTERS)

    while True:
        rows, columns = dice.choices([32, 64, 128, 256], k=2)
        others, tiles = dice.choice([30, 40, 60, 70, 90, 130, 150]), dice.choice([2, 3])
        values = tiles * rows * columns
        if 2 <= (warps := fewest(values, others)) <= 8:
            break
    held = values // (warps * WARP)
    return sum_of(
        "registers_with_fewest_warps",
        f"A program holds {tiles} float32 tiles of {rows} × {columns} in registers at once, "
        f"divided evenly among its threads. Each thread needs {others} more registers for "
        "addresses and other values. You choose the smallest `num_warps`, a power of two, with "
        "which nothing spills. How many registers does each thread need then, before any rounding?",
        held + others,
        {
            2 * held + others: "A thread can have at most 255 registers, so that would spill.",
            held // 2 + others: "That fits, but so does a program with half as many warps.",
            held: "That is the tiles alone. A thread needs its other registers too.",
            warps: "That is `num_warps`. How many registers does each of its threads need?",
        },
        f"The tiles have {values:,} elements, and each takes a register. With {warps} warps there "
        f"are {warps * WARP} threads, and each needs {held} + {others} = {held + others}. Half as "
        f"many threads would need {2 * held + others} each, which is over the limit of 255.",
    )


def highest_occupancy(dice: Random) -> Question:
    def kernel(warps: int) -> tuple[int, int, int]:
        registers = dice.choice([104, 120, 128, 144, 160, 168, 200])
        return registers, dice.choice([10, 12, 16, 20, 24, 32]) << 10, warps

    warps_of_best = dice.choice([4, 8])
    while True:
        kernels = sorted({kernel(warps) for warps in (4, 4, 8, 8)})
        best, *others = sorted(kernels, key=lambda each: occupancy(T4, *each), reverse=True)
        alone = len(others) == 3 and occupancy(T4, *best) > occupancy(T4, *others[0])
        if alone and best[2] == warps_of_best and (best[0] > kernels[0][0] or dice.random() < 0.2):
            break
    counted = {}
    for registers, shared, warps in (best, *others):
        room = limits(T4, registers, shared, warps)
        programs = min(room.values())
        counted[f"{warps} warps, {registers} registers a thread, {shared >> 10} KiB shared"] = (
            f"The room for programs is {room['registers']} by registers, {room['shared memory']} "
            f"by shared memory, and {room['warp slots']} by warp slots. So {programs} × {warps} = "
            f"{programs * warps} warps are resident."
        )
    answer = next(iter(counted))
    return choice_of(
        dice,
        "highest_occupancy",
        "An SM of a T4 has 32 warp slots, 16 program slots, 64 KiB of shared memory, and 65,536 "
        "registers in four equal quarters. A warp's registers must lie in one quarter, and a "
        "program is resident only as a whole. Each option says what one program of a kernel "
        "takes. Which kernel has the highest occupancy?",
        answer,
        {option: f"{count}\n\nAnother kernel has more." for option, count in counted.items()},
        "Find how many programs each resource has room for, take the least, and multiply by the "
        f"warps. Here is the count for the best kernel.\n\n{counted[answer]}\n\n"
        "The others have "
        f"{listed(round(occupancy(T4, *each) * T4.max_warps) for each in others)} resident warps.",
    )


def start_of_a_turn(dice: Random) -> Question:
    warps, work = dice.randint(3, 8), dice.choice([2, 3, 4, 5, 8])
    wait = dice.choice([n for n in (10, 12, 15, 20, 24) if n != (warps - 1) * work])
    warp, turn = dice.randrange(1, warps), dice.randint(3, 6)
    ready_at, now = [0] * warps, 0
    starts: list[list[int]] = [[] for _ in range(warps)]
    while len(starts[warp]) < turn:
        chosen = ready_at.index(min(ready_at))
        now = max(now, ready_at[chosen])
        starts[chosen].append(now)
        now += work
        ready_at[chosen] = now + wait
    alone, all_working = work + wait, warps * work
    return sum_of(
        "start_of_a_turn",
        f"A scheduler has {warps} warps, numbered 0 to {warps - 1}, all ready at cycle 0. In a "
        f"turn, a warp works for {work} cycles. It then waits {wait} cycles for memory, and is "
        "ready again. Only one warp works at a time: the one that has been ready longest, or the "
        "lowest number in a tie. Each warp counts its own turns, and its first is turn 1. At which "
        f"cycle does warp {warp} start its turn {turn}?",
        starts[warp][-1],
        {
            warp * work + (turn - 1) * alone: "When its wait ends, other warps are still ahead "
            "of it.",
            warp * work + (turn - 1) * all_working: "The other warps finish before its wait does, "
            "so the scheduler stands idle.",
            warp * work + (turn - 1) * (all_working + wait): "One warp's wait overlaps with the "
            "others' work.",
            starts[warp][-1] + max(alone, all_working): "That is the turn after.",
        },
        f"A warp can go again after {work} + {wait} = {alone} cycles, and the work of all the "
        f"warps takes {warps} × {work} = {all_working}. A round takes the longer of the two. Warp "
        f"{warp} first starts at {warp} × {work}, so its turns start at {listed(starts[warp])}.",
    )


def total_after_a_race(dice: Random) -> Question:
    while True:
        start, parts = dice.randrange(100, 600, 100), dice.sample([1, 2, 5, 10, 20, 40], 4)
        order = dice.sample([0, 1, 2, 3] * 2, 8)
        total, seen, code, stored = start, dict[int, int](), [], []
        for program in order:
            name = "abcd"[program]
            if program in seen:
                total = seen[program] + parts[program]
                stored.append(total)
                code.append(f"tl.store(total, {name} + {parts[program]})  # program {program}")
            else:
                seen[program] = total
                code.append(f"{name} = tl.load(total)  # program {program}")
        if start + parts[order[-1]] < total < start + sum(parts):
            break
    listing = "\n".join(code)
    return sum_of(
        "total_after_a_race",
        f"Four programs each add a part to a total that starts at {start}, with no atomics. Their "
        "loads and stores take effect in the order below, and a load sees the latest store. What "
        f"is the total at the end?\n\n```python\n{listing}\n```",
        total,
        {
            start + sum(parts): "That is what atomics would give. Here a store can overwrite "
            "additions that were made after its own load.",
            start + parts[order[-1]]: "The last program to store did not load the first value. "
            "Look at what had been stored before its load.",
            max(stored): "The last store wins, even if it is not the largest.",
        },
        "Each store writes what its own program loaded, plus that program's part. `a`, `b`, `c` "
        f"and `d` get {listed(seen[program] for program in range(4))}. In order, the stores write "
        f"{listed(stored)}. The total ends at {total}, so {start + sum(parts) - total} is lost.",
    )


QUESTIONS = [registers_with_fewest_warps, highest_occupancy, start_of_a_turn, total_after_a_race]
