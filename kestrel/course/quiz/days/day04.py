"""Questions on data layout (day 4)."""

from random import Random

from kestrel.course.quiz.listing import listed
from kestrel.course.quiz.mutants import Mutation, Part, which_change
from kestrel.course.quiz.question import Question, choice_of, sum_of
from kestrel.lessons.locality.layouts import field_addresses
from kestrel.lessons.locality.lines import LINE, count_lines


def lines_in_blocks(dice: Random) -> Question:
    count, width = dice.choice([160, 320, 480, 800, 1600]), dice.choice([4, 8])
    while True:
        fields = dice.choice([12, 16])
        wanted = sorted(dice.sample(range(fields), dice.randint(3, 4)))
        places = field_addresses(count, fields, width)
        within_block = (places[0, wanted] // LINE).tolist()
        if 1 < len(set(within_block)) < min(len(wanted), fields * width * 4 // LINE):
            break
    answer, blocks = count_lines(places[:, wanted], 4), count // width
    return sum_of(
        "lines_in_blocks",
        f"There are {count} records, each of {fields} float32 fields, numbered from 0. They are "
        f"stored as an AoSoA with {width} records in a block, from address 0. A loop reads fields "
        f"{listed(wanted)} of every record. How many different 64-byte lines does it touch?",
        answer,
        {
            count * len(wanted) // 16: "That is the count for SoA. In these narrow blocks, a field "
            "fills only part of a line.",
            count_lines(places, 4): "That is every line. Some hold none of the wanted fields.",
            blocks * len(wanted): "Some of the wanted fields share a line. Count that line once.",
        },
        f"In a block, one field takes {4 * width} bytes, so a line holds {16 // width} fields. The "
        f"wanted fields are in the block's lines {listed(within_block)}, which are "
        f"{answer // blocks} different lines. There are {blocks} blocks, so the loop touches "
        f"{blocks} × {answer // blocks} = {answer}.",
    )


def visits_to_break_even(dice: Random) -> Question:
    fields = dice.choice([4, 8, 16])
    swept, count = dice.randint(2, fields // 2 + 1), 160 * (fields - 1) * dice.randint(1, 10)
    aos, soa = (field_addresses(16, fields, width) for width in (1, 16))
    sweep_aos, sweep_soa = (count // 16 * count_lines(each[:, :swept], 4) for each in (aos, soa))
    saved, lost = sweep_aos - sweep_soa, count_lines(soa[0], 4) - count_lines(aos[0], 4)
    return sum_of(
        "visits_to_break_even",
        f"There are {count:,} records of {fields} float32 fields. A program sweeps through them "
        f"once, reading {swept} fields of each. Then it visits some scattered records, and reads "
        "all their fields. Every array starts at the edge of a 64-byte line, and a visit finds "
        "nothing in the cache. At how many visits do AoS and SoA fetch the same number of lines?",
        saved // lost,
        {
            round(saved / fields, 3): "A visit costs a line in AoS too. Use the difference.",
            round(sweep_aos / lost, 3): "The sweep is not free in SoA. Use the difference.",
            saved: "That is the lines that SoA saves on the sweep. What does it lose on a visit?",
        },
        f"The sweep fetches every line in AoS: {count:,} × {4 * fields} / 64 = {sweep_aos:,}. In "
        f"SoA it fetches {count:,} × {4 * swept} / 64 = {sweep_soa:,}, which saves {saved:,}. A "
        f"visit costs one line in AoS and {fields} in SoA, which loses {lost}. They are level at "
        f"{saved:,} / {lost} = {saved // lost:,} visits.",
    )


def best_split_of_fields(dice: Random) -> Question:
    fields, runs = "abcdefg", dice.choice([3, 4, 5, 10])

    def fetched(loop: list[str], split: tuple[str, str]) -> int:
        return sum(4 * len(array) for array in split if set(array) & set(loop))

    while True:
        often, once = sorted(dice.sample(fields, 2)), sorted(dice.sample(fields, 2))
        costs = {}
        for needed in (often, often, once, once):
            spare = [field for field in fields if field not in needed]
            together = {*needed, *dice.sample(spare, dice.randint(0, 3))}
            first, second = sorted("".join(sorted(x)) for x in (together, set(fields) - together))
            option = f"`({listed(first)})`, `({listed(second)})`"
            costs[option] = fetched(often, (first, second)), fetched(once, (first, second))
        totals = {option: runs * hot + cold for option, (hot, cold) in costs.items()}
        if often != once and len(set(totals.values())) == 4:
            break
    best = min(totals, key=totals.__getitem__)
    sums = {option: f"{runs} × {x} + {y} = {totals[option]}" for option, (x, y) in costs.items()}
    return choice_of(
        dice,
        "best_split_of_fields",
        "Millions of records have seven float32 fields, `a` to `g`. You will split the fields "
        f"between two arrays of structures. One loop reads `{listed(often)}` of every record, and "
        f"runs {runs} times. Another reads `{listed(once)}` of every record, and runs once. "
        "Nothing stays in the cache between runs. Which split fetches the fewest bytes?",
        best,
        {
            option: f"That fetches {working} bytes for each record, and another split fetches "
            "fewer. A loop that wants one field of an array fetches all of that array."
            for option, working in sums.items()
        },
        "These records are smaller than a line, so a loop fetches the whole of every array that "
        f"it uses. The best split is {best}, with {sums[best]} bytes for each record. The others "
        f"fetch {listed(sorted(totals.values())[1:])}.",
    )


def _a_value_in_blocks(dice: Random) -> str:
    fields, width = dice.choice([3, 5, 6]), dice.choice([4, 8, 16])
    return f"address({dice.randint(9, 45)}, {dice.randrange(1, fields)}, {fields}, {width})"


_BLOCKS = Part(
    "Records of `fields` float32 fields are stored as an AoSoA, from address 0, with `width` "
    "records in a block. This should return the address of one field of one record.",
    """
    def address(record, field, fields, width):
        block = record // width
        place = record % width
        start = block * width * fields
        inside = field * width + place
        return 4 * (start + inside)
    """,
    [
        Mutation("record // width", "record // fields", "A block holds `width` records."),
        Mutation(
            "record // width", "record // (width * fields)", "`record` counts records, not values."
        ),
        Mutation("record % width", "record - block", "Each earlier block has `width` records."),
        Mutation("record % width", "record % fields", "A block has `width` places for each field."),
        Mutation(
            "block * width * fields",
            "block * width * width",
            "A block holds `fields` values for each of its records.",
        ),
        Mutation(
            "block * width * fields",
            "block * fields",
            "Each earlier block has `width` whole records.",
        ),
        Mutation(
            "field * width + place",
            "place * fields + field",
            "That keeps a record's fields together, which is AoS.",
        ),
        Mutation(
            "field * width + place",
            "field * fields + place",
            "In a block, a field has `width` values.",
        ),
        Mutation("4 * (start + inside)", "4 * start + inside", "Both parts count 4-byte values."),
        Mutation(
            "4 * (start + inside)",
            "4 * (start + field + inside)",
            "`inside` already counts the earlier fields.",
        ),
    ],
    _a_value_in_blocks,
)


def fix_the_blocks(dice: Random) -> Question:
    return which_change(dice, "fix_the_blocks", _BLOCKS)


QUESTIONS = [lines_in_blocks, visits_to_break_even, best_split_of_fields, fix_the_blocks]
