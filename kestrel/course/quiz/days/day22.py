"""Questions on the scheduler (day 22)."""

from random import Random

from kestrel.base.rounding import cdiv
from kestrel.course.labs.rehearsal import rehearse
from kestrel.course.quiz.mutants import Mutation, Part, which_change
from kestrel.course.quiz.question import Question, sum_of
from kestrel.engine.cache import Cache
from kestrel.engine.pool import BlockPool
from kestrel.engine.request import Request
from kestrel.engine.scheduler import Scheduler


def steps_saved_by_continuous_batching(dice: Random) -> Question:
    while True:
        replies = dice.choices([2, 3, 4, 5, 6, 8, 12, 15, 20], k=7)
        history = rehearse([(1, reply) for reply in replies], seats=3, num_blocks=8)
        batches = [max(replies[first : first + 3]) for first in (0, 3, 6)]
        if sum(batches) - len(history) >= 3:
            break
    static, steps = sum(batches), len(history)
    ends = [max(n for n, step in enumerate(history, 1) if step[i].count) for i in range(7)]
    return sum_of(
        "steps_saved_by_continuous_batching",
        f"Seven requests are waiting, in this order, for replies of `{replies}` tokens. Each "
        "prompt is one token, so a reply takes one step for each of its tokens. `max_num_seqs` is "
        "3, and there is no other limit. To finish them all, how many fewer steps does continuous "
        "batching take than static batching?",
        static - steps,
        {
            static - cdiv(sum(replies), 3): "That keeps the batch full to the end. Once the queue "
            "is empty, the last replies run with fewer neighbours.",
            steps: "That is the number of steps with continuous batching. Compare it with static.",
            static: "That is the number of steps with static batching. Compare it with continuous.",
        },
        f"A static batch lasts as long as its longest reply, so the three batches take "
        f"`{batches}` steps, or {static} in all. With continuous batching, a request starts in the "
        f"step after another ends. The seven then end in steps `{ends}`. The saving is {static} − "
        f"{steps} = {static - steps}.",
    )


def prompt_left_after_four_steps(dice: Random) -> Question:
    budget = dice.choice([8, 10, 12, 16, 20])
    a, b = dice.randint(2, budget - 2), dice.randint(budget, budget + 4)
    c, reply = dice.randint(4 * budget, 6 * budget), dice.choice([2, 3])
    history = rehearse([(a, reply), (b, 6), (c, 1)], budget=budget, num_blocks=16)
    plans = [[row.count for row in step] for step in history[:4]]
    done = history[4][2].computed
    return sum_of(
        "prompt_left_after_four_steps",
        f"A, B and C are waiting, in that order, with prompts of {a}, {b} and {c} tokens. A's "
        f"reply will have {reply} tokens, and B's will have 6. The token budget is {budget}, and "
        "there is no other limit. The scheduler is the chapter's, with chunked prefill. After four "
        "steps, how many of C's tokens are still pending?",
        c - done,
        {
            a + b + c - 4 * budget: "A request that is decoding takes one token of the budget too.",
            c - done + 1: "That charges for one decode too many. A reply's first token comes from "
            "its prefill, and its last token is never computed.",
            done: "That is how many have been computed. The rest are pending.",
        },
        "Each step spends the budget on the oldest request first. The four steps give A, B and C "
        f"these tokens: `{plans}`. A request gets its first new token in the step that ends its "
        f"prompt, so A decodes in only {reply - 1} of them. C has computed {done} of its {c} "
        f"tokens, and {c - done} are pending.",
    )


def _preempted(computed: list[int], free: int) -> list[int]:
    """The computed tokens of each decoding request that the next plan preempts."""
    pool = BlockPool(sum(cdiv(n, 4) for n in computed) + free, 4)
    scheduler, requests = Scheduler(pool, Cache(), 5, 64), [Request([0] * n) for n in computed]
    for request in requests:
        scheduler.running.append(request)
        scheduler.grow(request)
        request.computed = len(request.tokens)
        request.tokens.append(0)
    scheduler.schedule()
    return [n for n, request in zip(computed, requests, strict=True) if request.preemptions]


def tokens_lost_to_preemption(dice: Random) -> Question:
    victims = dice.choice([1, 2, 2])
    while True:
        free, held = dice.randint(0, 1), [*dice.sample(range(2, 8), 4), dice.randint(1, 2)]
        computed = [4 * blocks - dice.choice([0, 0, 0, 1, 2, 3]) for blocks in held]
        if len(set(computed)) == 5 and len(lost := _preempted(computed, free)) == victims:
            break
    needy = [n for n in computed if n % 4 == 0]
    spare = "One block is free." if free else "No block is free."
    return sum_of(
        "tokens_lost_to_preemption",
        f"Five requests are running, and none is waiting. Oldest first, they have `{computed}` "
        "tokens computed. Each has one more token pending, and holds just the blocks that its "
        f"computed tokens need. Blocks hold 4 tokens, and the budget is large.\n\n{spare}\n\n"
        "When the chapter's scheduler plans the next step, how many computed tokens does it throw "
        "away?",
        sum(lost),
        {
            0: "Some pending tokens open a new block, and there are too few free ones.",
            computed[0]: "The youngest request is preempted, so that the oldest always moves on.",
            needy[free]: "The request that lacks a block is not the one that must go. The youngest "
            "is.",
            computed[-1]: "One preemption is not enough here. Its blocks run out too.",
            sum(lost) + len(lost): "A pending token has no KV yet, so none of its work is lost.",
        },
        f"The requests hold `{held}` blocks. Those with `{needy}` tokens computed have filled "
        "their last block, so each needs another. They are served oldest first. Whenever no block "
        "is free, the youngest running request gives up all of its own. That happens to those "
        f"with `{lost[::-1]}` tokens computed, so {sum(lost)} are thrown away.",
    )


def _queue(dice: Random) -> str:
    return (
        f"fitting({dice.sample(range(3, 22), 4)}, running={dice.randint(1, 3)}, "
        f"max_seqs={dice.randint(4, 6)}, available={dice.randint(5, 12)})"
    )


FITTING = Part(
    "`waiting` lists the tokens of each waiting request, in order. This should return those that "
    "could all start now, by the chapter's rules. Blocks hold 4 tokens.",
    """
    def fitting(waiting, running, max_seqs, available):
        chosen = []
        for tokens in waiting[: max_seqs - running]:
            blocks = (tokens + 3) // 4
            if blocks > available:
                break
            available -= blocks
            chosen.append(tokens)
        return chosen
    """,
    [
        Mutation(
            "max_seqs - running",
            "max_seqs",
            "The requests that are running count towards `max_seqs` too.",
        ),
        Mutation(
            "max_seqs - running", "max_seqs - running + 1", "That lets one request too many run."
        ),
        Mutation("(tokens + 3) // 4", "tokens // 4", "A partly filled block is still a block."),
        Mutation(
            "(tokens + 3) // 4",
            "(tokens - 1) // 4",
            "That is the last block's index, which is one too few.",
        ),
        Mutation(
            "blocks > available",
            "blocks >= available",
            "A request fits if it needs exactly the blocks that are left.",
        ),
        Mutation(
            "blocks > available", "tokens > available", "`available` counts blocks, and not tokens."
        ),
        Mutation(
            "break",
            "continue",
            "Nobody may pass a request that does not fit, or it could be kept out for ever.",
        ),
        Mutation(
            "break", "return []", "The requests ahead of one that does not fit can still start."
        ),
        Mutation(
            "available -= blocks",
            "available -= 1",
            "Each request needs blocks for all its tokens, and the next cannot have those too.",
        ),
        Mutation(
            "available -= blocks", "available -= tokens // 4", "A partly filled block is taken too."
        ),
    ],
    _queue,
)


def fix_the_admission(dice: Random) -> Question:
    return which_change(dice, "fix_the_admission", FITTING)


QUESTIONS = [
    steps_saved_by_continuous_batching,
    prompt_left_after_four_steps,
    tokens_lost_to_preemption,
    fix_the_admission,
]
