"""Choose which slips to offer, so that the answer is not usually the middle option."""

from collections.abc import Callable, Mapping
from itertools import combinations
from random import Random


def three_around(
    dice: Random, answer: str, slips: Mapping[str, str], size: Callable[[str], float]
) -> dict[str, str]:
    """Three of the slips. Each rank by `size` that the answer can have is equally likely."""
    by_rank: dict[int, list[tuple[str, ...]]] = {}
    for three in combinations([slip for slip in slips if slip != answer], 3):
        by_rank.setdefault(sum(size(slip) < size(answer) for slip in three), []).append(three)
    return {slip: slips[slip] for slip in dice.choice(by_rank[dice.choice(sorted(by_rank))])}
