"""Questions on fingerprints and the prefix cache (day 24)."""

from random import Random

import numpy as np

from kestrel.base.rounding import cdiv
from kestrel.cache.eviction import LRU
from kestrel.cache.prefix import PrefixCache
from kestrel.course.quiz.mutants import Mutation, Part, which_input
from kestrel.course.quiz.question import Question, choice_of, sum_of
from kestrel.engine.pool import BlockPool
from kestrel.engine.request import Request
from kestrel.engine.scheduler import Scheduler


def _prefill(cache: PrefixCache, prompts: list[list[int]]) -> Scheduler:
    """Run the prompts one after another, and leave them all running."""
    scheduler = Scheduler(cache.pool, cache, len(prompts), 512)
    for prompt in prompts:
        scheduler.add(Request(list(prompt)))
        scheduler.advance(scheduler.schedule())
    return scheduler


def entries_in_the_tree(dice: Random) -> Question:
    while True:
        pieces = [dice.sample(range(1, 10), 2) for _ in range(3)]
        prompts = [
            [token for piece in dice.choices(pieces, [3, 2, 1], k=4) for token in piece][:length]
            for length in dice.choices(range(4, 9), k=4)
        ]
        cache, totals = PrefixCache(BlockPool(64, 2), LRU()), []
        for prompt in prompts:
            _prefill(cache, [prompt])
            totals.append(len(cache.tree.entries))
        answer, full = totals[-1], [len(prompt) // 2 for prompt in prompts]
        if answer < sum(full) and any(len(prompt) % 2 for prompt in prompts):
            break
    ends = [(prompt, end) for prompt in prompts for end in range(2, len(prompt) + 1, 2)]
    listing = "\n".join(map(str, prompts))
    return sum_of(
        "entries_in_the_tree",
        "Blocks hold 2 tokens, and the cache starts empty, with room for everything. These prompts "
        "are sent one after another, and each asks for one token. How many entries does the cache "
        f"have afterwards?\n\n```python\n{listing}\n```",
        answer,
        {
            len({tuple(prompt[end - 2 : end]) for prompt, end in ends}): "That names a block by "
            "its own ids. The same ids after a different beginning have different KV.",
            answer + len({tuple(p) for p in prompts if len(p) % 2}): "Only full blocks are cached.",
            sum(full): "Prompts that start alike share the entries for their common blocks.",
        },
        f"The prompts have `{full}` full blocks. A block makes a new entry unless an earlier "
        "prompt had the same ids from the very start to the end of that block. So the number of "
        f"entries after each prompt is `{totals}`.",
    )


def holders_along_a_table(dice: Random) -> Question:
    size, (short, long) = dice.choice([4, 8, 16]), sorted(dice.sample(range(1, 5), 2))
    with_a, with_c = (n * size + dice.randint(1, size - 1) for n in dice.sample([short, long], 2))
    length = dice.randint(long + 1, 6) * size + dice.randint(1, size - 1)
    text = list(range(2, length + 2))
    prompts = [text[:with_a] + [0] * size, text, text[:with_c] + [1] * size]
    scheduler = _prefill(PrefixCache(BlockPool(64, size), LRU()), prompts)
    a, b, _ = scheduler.running
    before = [scheduler.pool.ref_count[block] for block in b.block_table]
    scheduler.remove(a)
    counts = [scheduler.pool.ref_count[block] for block in b.block_table]
    cut, places = with_c // size, range(len(counts))
    errors = {  # each cause, and what it adds to each count
        "A has ended, so it holds no block now.": np.subtract(before, counts),
        "B's last block is not full, so the cache does not hold it.": np.equal(places, places[-1]),
        "C shares only whole blocks. It has its own copy of the block in which the two prompts "
        "part.": np.equal(places, cut),
    }
    slips = {}
    one, other = dice.sample(list(errors), 2)
    for causes in ([one], [other], [one, other]):  # so that no majority points to the answer
        slipped = np.add(counts, sum(errors[cause] for cause in causes))
        slips[f"`{slipped.tolist()}`"] = "\n\n".join(causes)
    slips[f"`{[max(1, n - 1) for n in counts]}`"] = "The cache is a holder of each full block, too."
    return choice_of(
        dice,
        "holders_along_a_table",
        f"Blocks hold {size} tokens, and the prefix cache starts empty. B's prompt has {length} "
        f"tokens. A's prompt is the first {with_a} tokens of B's, and then {size} other tokens. "
        f"C's prompt is the first {with_c} tokens of B's, and then {size} other tokens. A is "
        "prefilled, then B, then C. Then A ends. B and C are still running, and B has filled no "
        "further block. What are the reference counts of the blocks in B's table, in order?",
        f"`{counts}`",
        slips,
        f"B's table has {cdiv(length, size)} blocks, and B holds each. The cache also holds the "
        f"{length // size} that are full. C's hits end after {cut * size} tokens, and it holds "
        f"the blocks up to there. A has let go of all its blocks. That gives `{counts}`.",
    )


def _second_prompt(dice: Random) -> str:
    old = dice.sample(range(1, 10), dice.randint(4, 6))
    new = [*old, *dice.sample(range(1, 10), 2)][: dice.randint(3, 7)]
    if dice.random() < 0.6:
        new[dice.randrange(len(new))] = 0
    return f"reused({old}, {new})"


MATCH = Part(
    "The cache holds the full blocks of the prompt `old`, and a block has 2 tokens. This should "
    "return how many tokens of the prompt `new` are reused. A tuple stands for a hash.",
    """
    def chain(ids):
        names, parent = [], ()
        for end in range(2, len(ids) + 1, 2):
            parent = (parent, ids[end - 2 : end])
            names.append(parent)
        return names
    def reused(old, new):
        return 2 * sum(name in chain(old) for name in chain(new[:-1]))
    """,
    [
        Mutation(
            "(parent, ids[end - 2 : end])",
            "(end, ids[end - 2 : end])",
            "The bug leaves the earlier blocks out of a name, so a block hits after a different "
            "beginning.",
        ),
        Mutation(
            "chain(new[:-1])",
            "chain(new)",
            "The bug lets the last token's block hit. That token must run: logits are not cached.",
        ),
        Mutation(
            "len(ids) + 1",
            "len(ids)",
            "The bug gives no name to a full block that ends exactly where the ids end.",
        ),
        Mutation(
            "ids[end - 2 : end]",
            "ids[end - 2 : end - 1]",
            "The bug leaves each block's last token out of its name, so a change there is missed.",
        ),
    ],
    _second_prompt,
)


def prompt_that_shows_the_bug(dice: Random) -> Question:
    return which_input(dice, "prompt_that_shows_the_bug", MATCH)


QUESTIONS = [entries_in_the_tree, holders_along_a_table, prompt_that_shows_the_bug]
