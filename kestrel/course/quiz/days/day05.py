"""Questions on threads and pages (day 5)."""

from random import Random

import numpy as np

from kestrel.course.quiz.distractors import three_around
from kestrel.course.quiz.listing import listed, table_rows
from kestrel.course.quiz.mutants import Mutation, Part, which_change
from kestrel.course.quiz.question import Question, choice_of, sum_of
from kestrel.lessons.locality.geometry import tlb_of
from kestrel.lessons.locality.lines import LINE
from kestrel.lessons.locality.sharing import hand_overs
from kestrel.lessons.locality.simulator import SimulatedCache


def count_coherence_misses(dice: Random) -> Question:
    answer = dice.randint(2, 6)
    while True:
        addresses = dice.sample(range(0, 3 * LINE, 8), 6)
        writes = [(n % 3, addresses[n]) for n in dice.choices(range(6), k=9)]
        lines = [address // LINE for _, address in writes]
        if hand_overs(writes) == answer and len(set(lines)) > 1:
            break
    moves = [n for n in range(1, 10) if hand_overs(writes[:n]) > hand_overs(writes[: n - 1])]
    return sum_of(
        "count_coherence_misses",
        "Three cores make these writes, in this order. Each core has its own L1, with lines of 64 "
        "bytes, and nothing is evicted. How many writes are to a line that another core wrote "
        "last, so that the line must move?\n\n"
        f"| Write | Core | Address |\n|---|---|---|\n"
        f"{table_rows((n, *write) for n, write in enumerate(writes, 1))}",
        answer,
        {
            hand_overs(writes, line=8): "No two cores write to one address, but they share lines.",
            hand_overs(writes, line=4 * LINE): "That counts every change of core. Each line has "
            "its own last writer.",
            answer + len(set(lines)): "The first write to a line takes it from no other core.",
        },
        f"Dividing by 64, the writes go to lines {listed(lines)}. Keep the last writer of each "
        f"line. It changes at writes {listed(moves)}, which makes {answer}.",
    )


def rows_that_share(dice: Random) -> Question:
    def sharing(start: int, pitch: int, reach: int) -> str:
        """Compare the byte `reach` bytes into each row with the next row's first byte."""
        rows = [start + pitch * n for n in range(6)]
        shared = [(rows[n] + reach) // LINE == rows[n + 1] // LINE for n in range(5)]
        return listed(f"({n}, {n + 1})" for n in range(5) if shared[n])

    while True:
        start, size = 8 * dice.randint(9, 39), 8 * dice.randint(2, 6)
        pitch = size + 8 * dice.randint(1, 4)
        answer = sharing(start, pitch, size - 1)
        slips = {
            sharing(0, pitch, size - 1): "That would be so if row 0 began a line.",
            sharing(start, pitch, 0): "That compares only the rows' first bytes. A row can "
            "end in a later line than it starts in.",
            sharing(start, size, size - 1): "That leaves out the padding between the rows.",
            sharing(start, pitch, pitch - 1): "That counts the padding, which no thread writes.",
        }
        if len({answer, *slips}) >= 4 and "" not in (answer, *slips):
            break
    firsts = range(start, start + 6 * pitch, pitch)
    return choice_of(
        dice,
        "rows_that_share",
        f"Threads 0 to 5 each write to their own row of {size // 8} int64 counters. Row 0 starts "
        f"at address {start}, and each row starts {pitch} bytes after the one before. Lines have "
        "64 bytes. Which pairs of neighbouring threads suffer from false sharing?",
        answer,
        three_around(dice, answer, slips, len),
        f"A row has {size} bytes. Divide the addresses of its first and last bytes by 64. Rows 0 "
        f"to 5 start in lines {listed(at // LINE for at in firsts)}, and end in lines "
        f"{listed((at + size - 1) // LINE for at in firsts)}. Two neighbours share a line if one "
        f"ends in the line where the next starts: {answer}.",
    )


def tlb_misses_in_laps(dice: Random) -> Question:
    entries, laps = dice.choice([8, 16]), dice.randint(3, 5)
    rows, row_bytes = dice.choice([12, 20, 24, 28, 40, 48]), dice.choice([1024, 2048, 8192])
    column = row_bytes * np.arange(rows)
    pages = len(np.unique(column // 4096))
    tlb = SimulatedCache(tlb_of(entries, ways=entries))
    answer = int(tlb.access(np.tile(column, laps)).sum())
    if pages <= entries:
        later = f"They fit in {entries} entries, so only the first walk misses: {answer} times."
    else:
        later = (
            f"They do not fit in {entries} entries, and LRU evicts each before it is wanted again. "
            f"So every walk misses once on each page: {laps} × {pages} = {answer}."
        )
    return sum_of(
        "tlb_misses_in_laps",
        f"A row-major float32 matrix has {rows} rows and {row_bytes // 4} columns, and starts at "
        f"the edge of a 4 KiB page. A loop walks down column 0, {laps} times over. The TLB has "
        f"{entries} entries, is fully associative, evicts by LRU, and starts empty. How many TLB "
        "misses are there in all?",
        answer,
        {
            rows * row_bytes // 4096: "That is the pages of the whole matrix. Which of them does "
            "column 0 touch, and do they fit?",
            rows: "That is one miss for each row. Count the pages, and see whether they fit.",
            rows * laps: "That is every read. A read hits if its page is still in the TLB.",
            pages: "That is the first walk alone. Are its pages still there for the next?",
            pages * laps: "The pages fit in the TLB, so the later walks hit.",
            pages + (laps - 1) * max(0, pages - entries): "Under LRU, a repeated walk keeps either "
            "all of its pages or none.",
        },
        f"The reads are {row_bytes} bytes apart, so the {rows} of them lie on {pages} pages."
        f"\n\n{later}",
    )


_TRANSLATION = Part(
    "Pages have `size` bytes, and `table[p]` is the frame of page `p`. This should turn a virtual "
    "address into a physical one.",
    """
    def physical(address, table, size):
        page = address // size
        offset = address % size
        frame = table[page]
        start = frame * size
        return start + offset
    """,
    [
        Mutation("address // size", "address % len(table)", "The page is in the upper bits."),
        Mutation(
            "address // size",
            "address // size - 1",
            "Pages count from 0, so the quotient is the page.",
        ),
        Mutation("address % size", "address % 64", "That is the offset in a line, not in a page."),
        Mutation(
            "address % size", "address - page", "Each earlier page takes `size` bytes, not one."
        ),
        Mutation(
            "table[page]",
            "table.index(page)",
            "That reads the table backwards, and finds the page that is in a given frame.",
        ),
        Mutation(
            "table[page]",
            "table[0] + page",
            "Neighbouring pages need not be in neighbouring frames.",
        ),
        Mutation("frame * size", "page * size", "That is where the virtual page starts."),
        Mutation(
            "frame * size",
            "(frame - 1) * size",
            "Frames count from 0, so that is the frame before.",
        ),
        Mutation("start + offset", "start + address", "Only the offset is kept from the address."),
        Mutation("start + offset", "frame + offset", "A frame's number is not its address."),
    ],
    lambda dice: f"physical({dice.randrange(1100, 5000, 50)}, {dice.sample(range(5), 5)}, 1024)",
)


def fix_the_translation(dice: Random) -> Question:
    return which_change(dice, "fix_the_translation", _TRANSLATION)


QUESTIONS = [count_coherence_misses, rows_that_share, tlb_misses_in_laps, fix_the_translation]
