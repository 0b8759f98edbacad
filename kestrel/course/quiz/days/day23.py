"""Questions on sampling and batch invariance (day 23)."""

from itertools import accumulate
from random import Random

import numpy as np

from kestrel.course.quiz.mutants import Mutation, Part, which_change
from kestrel.course.quiz.question import Question, choice_of, sum_of
from kestrel.engine.params import SamplingParams
from kestrel.engine.sampler import draw, kept_weights

LARGE = 100_000_000  # from here up, neighbouring float32 numbers are 8 apart


def _percentages(dice: Random) -> list[int]:
    """Six different ones, which add up to 100."""
    while True:
        shares = dice.sample(range(2, 32, 2), 5)
        if 0 < (rest := 100 - sum(shares)) < 40 and rest not in shares:
            return dice.sample([*shares, rest], 6)


def where_the_draw_lands(dice: Random) -> Question:
    while True:
        shares, p, u = _percentages(dice), dice.choice([0.6, 0.7, 0.8]), dice.randint(1, 19) / 20
        logits, params = np.log(shares), SamplingParams(top_k=4, top_p=p)
        order = np.argsort(-logits)
        ranked = [shares[token] for token in order[:4]]
        kept = np.flatnonzero(kept_weights(logits, params)).tolist()
        edges = list(accumulate(shares[token] for token in kept))
        answer = draw(logits, params, u)
        slips = {
            draw(logits, SamplingParams(), u): "That is where the draw lands if nothing is cut.",
            draw(logits, SamplingParams(top_k=4), u): "That uses top-k alone. Top-p cuts more.",
            draw(logits, SamplingParams(top_p=p), u): "That measures top-p against all six tokens. "
            "It is a share of what top-k has left.",
            int(order[draw(logits[order], params, u)]): "That lays the tokens out with the "
            "likeliest first. They go in order of id.",
        }
        margins = [abs(edge - u * edges[-1]) for edge in edges]
        margins += [abs(mass - p * sum(ranked)) for mass in accumulate(ranked)]
        if len(slips.keys() - {answer}) >= 2 and min(margins) >= 1:
            break
    return choice_of(
        dice,
        "where_the_draw_lands",
        f"Tokens 0 to 5 have the probabilities `{shares}`, in per cent. A request has "
        f"`temperature=1`, `top_k=4` and `top_p={p}`. Its draw is {u}. Which token does the "
        "chapter's sampler choose?",
        f"Token {answer}",
        {f"Token {token}": why for token, why in slips.items()},
        f"Top-k keeps `{ranked}`, which add up to {sum(ranked)}. Top-p must reach {p} × "
        f"{sum(ranked)} = {p * sum(ranked):g}, which takes the {len(kept)} likeliest. In order of "
        f"id they are the tokens `{kept}`, and they end at `{edges}`. The draw lands at {u} × "
        f"{edges[-1]} = {u * edges[-1]:g}, which is in token {answer}.",
    )


def _running(terms: list[int]) -> list[int]:
    """The total after each term, in float32, less LARGE."""
    return [int(total) - LARGE for total in accumulate(np.array([LARGE, *terms], np.float32))][1:]


def sum_split_in_two(dice: Random) -> Question:
    while True:
        terms = dice.choices([n for n in range(1, 24) if n % 4], k=7)
        rest = sum(terms[3:])
        split, whole = _running([*terms[:3], rest]), _running(terms)
        if rest % 4 and len({split[-1], whole[-1], sum(terms)}) == 3:
            break
    return sum_of(
        "sum_split_in_two",
        f"A kernel adds `[100_000_000, {str(terms)[1:]}` in `float32`. Near 100,000,000, every "
        "addition rounds to the nearest multiple of 8. Small sums are exact. For a batch, it adds "
        "from left to right. For a lone row it uses split-K: it adds each half from left to right, "
        "and then adds the two halves. By how much does the lone row's result exceed 100,000,000?",
        split[-1],
        {
            whole[-1]: "That is the batch's result. In split-K, the second half adds up exactly "
            "before it meets the large number.",
            sum(terms): "That is the exact sum. Each addition to the large number rounds.",
            _running([sum(terms)])[-1]: "That rounds once. The first half rounds at each addition.",
        },
        f"Leave out the 100,000,000. The first half's total goes through `{split[:3]}`. The second "
        f"half is exactly {rest}. Adding it gives {split[2] + rest}, which rounds to {split[3]}. "
        f"In a batch the same row gives {whole[-1]}, so this kernel is not batch-invariant.",
    )


def _logits(dice: Random) -> str:
    logits = dice.sample(range(5), 4)
    return f"chances({logits}, temperature=0.5, k={dice.choice([2, 3])})"


CHANCES = Part(
    "This should give each token's probability in per cent, after temperature and top-k. It uses 2 "
    "in place of $e$, to keep the numbers simple.",
    """
    def chances(logits, temperature, k):
        scaled = [z / temperature for z in logits]
        weights = [2**z for z in scaled]
        least = sorted(weights)[-k]
        kept = [w if w >= least else 0 for w in weights]
        return [round(100 * w / sum(kept)) for w in kept]
    """,
    [
        Mutation(
            "z / temperature",
            "z * temperature",
            "The logits are divided by the temperature, so that a low one helps the likely tokens.",
        ),
        Mutation(
            "z / temperature",
            "z - temperature",
            "Taking the same from every logit changes no probability.",
        ),
        Mutation(
            "2**z for z in scaled",
            "2**z for z in logits",
            "That leaves the temperature out. It must act before the softmax.",
        ),
        Mutation(
            "2**z for z in scaled",
            "z**2 for z in scaled",
            "A softmax has the logit in the exponent.",
        ),
        Mutation(
            "sorted(weights)[-k]",
            "sorted(weights)[k - 1]",
            "`sorted` puts the smallest first, so this counts from the wrong end.",
        ),
        Mutation(
            "sorted(weights)[-k]", "weights[-k]", "The weights are in order of id, and not of size."
        ),
        Mutation("w >= least", "w > least", "That drops the last of the `k` likeliest tokens."),
        Mutation("w >= least", "w <= least", "That keeps the unlikely tokens."),
        Mutation(
            "sum(kept)",
            "sum(weights)",
            "The tokens that are kept must fill the whole line, so divide by their own sum.",
        ),
        Mutation("sum(kept)", "max(kept)", "The probabilities must add up to 100."),
    ],
    _logits,
)


def fix_the_sampler(dice: Random) -> Question:
    return which_change(dice, "fix_the_sampler", CHANCES)


QUESTIONS = [where_the_draw_lands, sum_split_in_two, fix_the_sampler]
