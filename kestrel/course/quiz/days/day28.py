"""Questions on crashes and damaged files (day 28)."""

from random import Random

from kestrel.course.quiz.mutants import Mutation, Part, which_input
from kestrel.course.quiz.question import Question, sum_of
from kestrel.engine.request import Request
from kestrel.lessons.crashes.toy import ToyCache, kv_of


def kilobytes_left_by_kills(dice: Random) -> Question:
    size, files = dice.choice([200, 300, 400, 500]), dice.randint(4, 9)
    torn, first, second = dice.sample(range(10, size, 10), 3)
    answer = (files - 1) * size + torn + first + second
    return sum_of(
        "kilobytes_left_by_kills",
        f"A folder has {files} block files of {size} kB each, A and B among them. Four writers "
        "then run, one after another. `in_place` opens the block's own file for writing. "
        "`by_rename` writes a temporary file with a random name, and then renames it. Nobody "
        "tidies up. How many kB does the folder hold afterwards?\n\n"
        "| Block | Method | kB written | Killed? |\n|---|---|---|---|\n"
        f"| A | `in_place` | {torn} | yes |\n| B | `by_rename` | {first} | yes |\n"
        f"| B | `by_rename` | {size} | no |\n| B | `by_rename` | {second} | yes |",
        answer,
        {
            answer - torn + size: "Opening A for writing empties it, so its old bytes are gone.",
            answer - first - second: "A killed writer cannot delete its temporary file.",
            answer - first: "Each temporary file has its own name, so no later writer replaces it.",
            answer + size: "A rename replaces the file that had the name. There is only one B.",
        },
        f"A is torn, and has {torn} kB. B is whole all the time, so {files - 1} files still have "
        f"{size} kB. The two kills before a rename leave temporary files of {first} and {second} "
        f"kB. The total is {files - 1} × {size} + {torn} + {first} + {second} = {answer:,} kB.",
    )


def failures_reported(dice: Random) -> Question:
    failing, rows = dice.randint(1, 4), []
    for first in dice.sample(["short"] * failing + ["None"] * (5 - failing), 5):
        sound = dice.randint(0, 2)
        rest = dice.choices(["ok", "None", "short"], [2, 1, 2], k=3 - sound)
        rows.append(["ok"] * sound + [first, *rest])
    cache, reused = ToyCache(32), []
    for prompt, row in enumerate(rows):
        request = Request([prompt] * 9)
        for name, state in zip(cache.reusable(request), row, strict=True):
            if state != "None":
                cache.store.blocks[name] = kv_of(name)[: None if state == "ok" else -1]
        cache.claim(request)
        reused.append(request.computed // 2)
    listing = "\n".join(" ".join(f"{state:5}" for state in row).rstrip() for row in rows)
    stops = [row[n] for row, n in zip(rows, reused, strict=True)]
    return sum_of(
        "failures_reported",
        "A new engine gets five prompts that share no block. Each line is one prompt, and shows "
        "what the store would give for its four reusable blocks, in order. `ok` is the right "
        "array, and `short` is an array that lacks a byte. For each prompt, the cache calls "
        "`read_block` on the blocks in order, until it can reuse no more of them. "
        f"How many failures does it report?\n\n```text\n{listing}\n```",
        cache.writer.errors,
        {
            sum("short" in row for row in rows): "A `None` ends the prefix too, so a bad block "
            "after it is never read.",
            sum(row.count("short") for row in rows): "Reading stops at a prompt's first miss, so "
            "the bad blocks after it are never seen.",
            5: "`None` is a miss, but not a failure. That block was never saved, or was deleted.",
        },
        f"Each prompt is read up to its first miss, so they restore `{reused}` blocks. They stop "
        f"at `{' '.join(stops)}`. Only `short` is a failure, so the count is "
        f"{cache.writer.errors}.",
    )


def _damaged(dice: Random) -> str:
    name, other = dice.sample(range(10, 100, 10), 2)
    kv = dice.sample(range(1, 10), 4)
    changed, kept = list(kv), dice.randint(1, 4)
    changed[dice.randrange(4)] = 0
    found = dice.choice(
        [
            f"save({name}, {kv})[:{dice.randint(2, 4)}]",
            f"save({name}, {kv})[:1] + {changed}",
            f"save({name}, {kv})[:1] + {changed}",
            f"save({other}, {kv})",
            f"save({name}, {kv})",
            f"save({name}, {kv})[:0] + {[0] * 5}",
            f"save({name}, {kv})[:{kept}] + {[0] * (5 - kept)}",
        ]
    )
    return f"load({name}, {found})"


SEAL = Part(
    "A file is a list: a checksum, and then a block's KV. `name` stands for the fingerprint. "
    "`load` should return the KV that was saved under `name`, and `None` for a file that is "
    "damaged or belongs to another block. No block whose KV is all zeros was ever saved.",
    """
    def checksum(name, kv):
        return name + sum(kv)
    def save(name, kv):
        return [checksum(name, kv), *kv]
    def load(name, file):
        stored, *kv = file
        return kv if stored == checksum(name, kv) else None
    """,
    [
        Mutation(
            "name + sum(kv)",
            "1 + sum(kv)",
            "The bug leaves the name out of the checksum, so another block's sound file passes.",
        ),
        Mutation(
            "name + sum(kv)",
            "name + len(kv)",
            "The bug checks only the name and the length, so changed numbers pass.",
        ),
        Mutation(
            "name + sum(kv)",
            "name + sum(kv[:2])",
            "The bug checks only the start of the KV, so damage after that passes.",
        ),
        Mutation(
            "name + sum(kv)",
            "name * sum(kv)",
            "The bug gives a file of zeros a matching checksum. A power cut can leave such a file.",
        ),
    ],
    _damaged,
)


def damage_that_gets_through(dice: Random) -> Question:
    return which_input(dice, "damage_that_gets_through", SEAL)


QUESTIONS = [kilobytes_left_by_kills, failures_reported, damage_that_gets_through]
