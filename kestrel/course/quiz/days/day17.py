"""Questions on tokens and attention (day 17)."""

from collections import Counter
from itertools import pairwise
from random import Random

import numpy as np

from kestrel.course.quiz.question import Question, choice_of, sum_of
from kestrel.lessons.decoding.attention import attention, softmax
from kestrel.lessons.decoding.bpe import encode_word, learn_merges

WORDS = ["tea", "team", "eat", "meat", "mate", "ate", "sea", "seat", "east", "mast", "stem", "same"]


def one_token_attends(dice: Random) -> Question:
    while True:
        query = np.array(dice.choices([0, 2, 2], k=4))
        keys = np.array([dice.choices([0, 1], k=4) for _ in range(4)])
        values, at = np.array(dice.sample(range(10, 100, 10), 4)), dice.choice([1, 2])
        dots = keys @ query
        answer = attention(query[None], keys[: at + 1], values[: at + 1]).item()
        slips = {
            softmax(dots / 2) @ values: "That lets the token see later ones. The causal mask hides "
            "them.",
            softmax(dots[: at + 1]) @ values[: at + 1]: "Divide each dot product by the square "
            "root of `head_dim` first.",
            softmax(dots[:at] / 2) @ values[:at]: "A token attends to itself too.",
        }
        if all(abs(slip - answer) > 0.03 * answer for slip in slips):
            break
    rows = "\n".join(f"| {n} | `{keys[n].tolist()}` | {values[n]} |" for n in range(4))
    scores = dots[: at + 1] // 2
    return sum_of(
        "one_token_attends",
        f"One head of causal attention has a `head_dim` of 4. Token {at} has the query "
        f"`{query.tolist()}`. What is the first number of that token's result, to one decimal "
        "place? Take $e$ as 2.718.\n\n"
        f"| Token | Key | First number of its value |\n|---|---|---|\n{rows}",
        round(answer, 1),
        {round(float(slip), 1): why for slip, why in slips.items()},
        f"Token {at} sees tokens 0 to {at}. Its dot products with their keys are "
        f"`{dots[: at + 1].tolist()}`. Divided by the square root of 4, they are the scores "
        f"`{scores.tolist()}`. The softmax gives the weights "
        f"`{softmax(scores).round(3).tolist()}`, and the weighted average of "
        f"`{values[: at + 1].tolist()}` is {answer:.1f}.",
        within=0.01,
    )


def _pair_counts(words: dict[bytes, int], merges: list[tuple[bytes, bytes]]) -> list[int]:
    """How often each pair occurs after these merges, with the commonest first."""
    ranks = {pair: rank for rank, pair in enumerate(merges)}
    seen = Counter[tuple[bytes, bytes]]()
    for word, count in words.items():
        for pair in pairwise(encode_word(word, ranks)):
            seen[pair] += count
    return sorted(seen.values(), reverse=True)


def tokens_after_two_merges(dice: Random) -> Question:
    while True:
        chosen = map(str.encode, dice.sample(WORDS, 4))
        words = dict(zip(chosen, dice.sample(range(2, 10), 4), strict=True))
        merges = learn_merges(words, 2)
        before, after = _pair_counts(words, []), _pair_counts(words, merges[:1])
        if before[0] > before[1] > after[0] > after[1]:  # no tie, and counting again matters
            break
    ranks = {pair: rank for rank, pair in enumerate(merges)}
    answer = sum(count * len(encode_word(word, ranks)) for word, count in words.items())
    letters = sum(count * len(word) for word, count in words.items())
    first, second = (b"".join(pair).decode() for pair in merges)
    rows = "\n".join(f"| `{word.decode()}` | {count} |" for word, count in words.items())
    return sum_of(
        "tokens_after_two_merges",
        "Byte-pair encoding learns from this sample. It starts with single letters, and no piece "
        "crosses from one word to the next. After it has made two new pieces, how many tokens "
        "long is the whole sample? Count no spaces.\n\n"
        f"| Word | Times that it occurs |\n|---|---|\n{rows}",
        answer,
        {
            letters - before[0] - before[1]: "Count the pairs again after the first join. It used "
            "up letters that the next commonest pair needed.",
            letters - before[0]: "That is the length after one new piece.",
            sum(len(encode_word(word, ranks)) for word in words): "That counts each word once. "
            "The sample holds each of them several times.",
        },
        f"The sample starts as {letters} letters. The commonest pair makes `{first}`, and occurs "
        f"{before[0]} times. Counted again, the commonest pair makes `{second}`, and occurs "
        f"{after[0]} times. Each join saves one token, which leaves {letters} − {before[0]} − "
        f"{after[0]} = {answer}.",
    )


def rows_that_change(dice: Random) -> Question:
    n = dice.randint(6, 12)
    at, name = dice.randint(2, n - 3), dice.choice(["queries", "keys", "values"])
    numbers = np.random.default_rng(dice.getrandbits(32))
    given = {each: numbers.normal(size=(n, 4)) for each in ("queries", "keys", "values")}
    before = attention(*given.values())
    given[name][at] = numbers.normal(size=4)
    changed = np.flatnonzero((attention(*given.values()) != before).any(axis=1))

    def rows(first: int, last: int) -> str:
        return f"Row {first} alone" if first == last else f"Rows {first} to {last}"

    slips = {
        rows(at, at): "That is so for a query. A key or a value is read by later tokens too.",
        rows(at, n - 1): "That is so for a key or a value. A query serves only its own token.",
        rows(at + 1, n - 1): "A token's own row uses its query, its key and its value.",
        rows(0, at): "The mask points the other way. No token can see a later one.",
        rows(0, n - 1): "The causal mask keeps a token from reaching any earlier row.",
    }
    return choice_of(
        dice,
        "rows_that_change",
        f"One head of causal attention runs on {n} tokens, numbered from 0, whose queries, keys "
        f"and values are random. You replace `{name}[{at}]` with new random numbers, and run it "
        "again. Which rows of the result change?",
        rows(changed[0], changed[-1]),
        slips,
        f"Row `i` is made from `queries[i]`, and from the keys and values of tokens 0 to `i`. So "
        f"`{name}[{at}]` is used by the rows `{changed.tolist()}`, and by no other.",
    )


QUESTIONS = [one_token_attends, tokens_after_two_merges, rows_that_change]
