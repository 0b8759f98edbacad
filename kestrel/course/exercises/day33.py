"""Guess and check."""

import random
from typing import Any

from kestrel.course.checking.exercise import Exercise, Wrong, attempt, brief, call_text, number
from kestrel.course.labs.reciting import END, reciting
from kestrel.speculation.lookup import look_up
from kestrel.speculation.proposer import from_tokens
from kestrel.speculation.step import Speculating


def guess_speed_up(rate: float, guesses: int, ridge: float, guess_time: float) -> float:
    tokens = sum(rate**kept for kept in range(guesses + 1))
    return tokens / (max(1, (guesses + 1) / ridge) + guesses * guess_time)


def _check_speed_up(function: Any) -> str:
    for *case, why in [
        (0.5, 0, 4, 0.0, "With no guess, it is the plain step."),
        (0.0, 2, 4, 0.0, "Even if every guess is wrong, the step makes its own token."),
        (1.0, 3, 4, 0.0, "If every guess is right, the step makes one more token than that."),
        (0.5, 2, 4, 0.0, "The second guess counts only if the first is right too."),
        (1.0, 7, 4, 0.0, "The step has a row for each guess, and one of its own."),
        (1.0, 4, 2.5, 0.0, "Past the ridge, a step's time is its rows divided by `ridge`."),
        (0.8, 3, 6, 0.1, "The proposer spends `guess_time` on every guess, right or wrong."),
    ]:
        found, right = attempt(function, *case), guess_speed_up(*case)  # type: ignore[arg-type]
        if not isinstance(found, int | float) or not abs(found - right) < 1e-6:
            call = call_text(function, case)
            raise Wrong(f"{call} gave {brief(found)}, and should give {right:.4g}. {why}")
    return "It counts the tokens, the rows past the ridge, and the proposer's time."


# Tokens, count, the fewest guesses that will do, all that may be guessed, and the lesson.
TO_LOOK_UP = [
    ([1], 3, 0, [], "One token has nothing before it to match."),
    ([1, 2, 3], 3, 0, [], "The end of the text does not count as a match of itself."),
    ([1, 2, 1], 3, 0, [], "A match of one token does not count."),
    ([1, 2, 3, 1, 2], 1, 1, [3], "Guess what came after the earlier match."),
    ([1, 2, 3, 4, 5, 6, 1, 2, 3], 2, 2, [4, 5], "Give `count` guesses, and no more."),
    ([0, 1, 2, 7, 1, 2, 8, 0, 1, 2], 1, 1, [7], "A longer match is better than a later one."),
    ([1, 2, 7, 1, 2, 8, 1, 2], 1, 1, [8], "Of two matches of one length, take the later."),
    ([2, 7, 2, 2], 1, 0, [], "A match cannot reach back past the first token."),
    ([*range(6), 7, *range(1, 6), 8, *range(6)], 3, 3, [7, 1, 2], "A match can be long."),
    ([5, 5, 5], 1, 1, [5], "A match may overlap the end of the text."),
    (
        [*range(16), 20, *range(1, 16), 21, *range(16)],
        8,
        8,
        [20, *range(1, 8)],
        "Look back as far as 16 tokens. Here a match of 16 comes before one of 15.",
    ),
]


def _check_look_up(function: Any) -> str:
    rng = random.Random(0)
    vocabularies = [0, 1, 2], [1, 11, 111], [7, 263, 70_000]
    texts = [rng.choices(ids, k=length) for length in range(2, 16) for ids in vocabularies]
    why = "Find the longest match, and of those the latest."
    for tokens, count, least, most, lesson in [
        *TO_LOOK_UP,
        *((text, 1, len(right := look_up(text, 1)), right, why) for text in texts),
    ]:
        found = attempt(function, list(tokens), count)
        if not isinstance(found, list) or len(found) < least or found != most[: len(found)]:
            call = call_text(function, (tokens, count))
            raise Wrong(f"{call} gave {brief(found)}, and should give {most}. {lesson}")
    return f"It finds the longest and latest match in {len(TO_LOOK_UP) + len(texts)} texts."


# The model recites a script. Its prompt is [1, 2], and it has already written 3.
TO_ACCEPT = [
    ([1, 2, 3, 4, 5, 6, 7], [9], "The guess is not the token that was drawn, so it gives nothing."),
    ([1, 2, 3, 4, 5, 6, 7], [4], "Compare guess 0 with the token that the plain step has added."),
    ([1, 2, 3, 4, 5, 6, 7], [9, 5], "After a wrong guess, later rows follow text that is not so."),
    ([1, 2, 3, 4, 5, 6, 7], [9, 4], "Stop at the first wrong guess, whatever comes after it."),
    ([1, 2, 3, 4, 5, 6, 7], [4, 5, 9], "Row i follows guess i. Go on until a guess is wrong."),
    (
        [1, 2, 3, 4, 5, 6, 7],
        [4, 5, 6],
        "The last guess has a row too, and it gives one more token.",
    ),
    ([1, 2, 3, 4, END, 6, 7], [4, END, 6], "A reply that has ended takes no more tokens."),
]


def _check_accept(function: Any) -> str:
    mine = type("Mine", (Speculating,), {"accept": staticmethod(function)})
    for script, guesses, why in TO_ACCEPT:
        (engine, request), (ours, right) = (
            reciting(script, 2, guesses, kind) for kind in (mine, Speculating)
        )
        engine.step(), ours.step()
        said = f"The model would go on {script[3:]}, and the guesses are {guesses}."
        if request.error:
            raise Wrong(
                f"`extend` failed with {request.error!r}. It takes a list of one request, and a "
                "batch of one row: `logits[i : i + 1]`."
            )
        if request.tokens != right.tokens:
            raise Wrong(
                f"{said} The step added {request.tokens[3:]}, not {right.tokens[3:]}. {why}"
            )
        if request.random.getstate() != right.random.getstate():
            raise Wrong(f"{said} The RNG was used for a token that the reply did not get.")
        if request.computed != right.computed:
            raise Wrong(
                f"{said} `computed` is {request.computed}, not {right.computed}. A right guess's "
                "KV is in the pool already, and a wrong one's must never count."
            )
        if (kept := engine.stats()["accepted_tokens"]) != (n := ours.stats()["accepted_tokens"]):
            raise Wrong(f"{said} It returned {kept}. The number of guesses kept is {n}.")
    return "The tokens, the RNG and the KV are those of an engine that never guessed."


EXERCISES = [
    Exercise(
        name="rows_for_nothing",
        solution=4,
        check=number(
            4,
            {
                8: "A row does two operations for each weight: a multiplication and an addition.",
                2: "A weight takes two bytes.",
            },
            "Find the time to read one weight, and the time for one row to use it.",
        ),
        hints=("The size of the model cancels out. Work with a single weight.",),
        explanation="Reading a weight takes 2 / 45 ns, and each row spends 2 / 180 ns on it.",
    ),
    Exercise(
        name="guess_speed_up",
        solution=guess_speed_up,
        check=_check_speed_up,
        hints=(
            "The speed-up is the mean number of tokens in a step, divided by the step's time.",
            "The first token is certain. The second needs one right guess, and the third two.",
        ),
    ),
    Exercise(
        name="look_up",
        solution=look_up,
        check=_check_look_up,
        hints=(
            "For each earlier place, count how many tokens match as you walk backwards from it, "
            "and from the end.",
            "Keep the best (length, place). Stop a walk at 16 tokens, or a long text will be slow.",
        ),
        fit=lambda function: {"proposer": from_tokens(function)},
    ),
    Exercise(
        name="accept_guesses",
        solution=Speculating.accept,
        check=_check_accept,
        hints=(
            "Compare each guess with the request's newest token. A right one earns the next token.",
            "`logits[i : i + 1]` is row i, as a batch of one.",
        ),
        fit=lambda function: {"speculation.accept": function},
    ),
    Exercise(
        name="blocks_after_the_step",
        solution=3,
        check=number(
            3,
            {
                2: "A right guess's KV is kept. Count those slots too.",
                4: "The token drawn last has no KV yet, and a block of wrong guesses goes back.",
            },
            "Work out `computed` after the step, and then the blocks that it needs.",
        ),
        hints=("Before the step, 14 tokens are computed. The newest token has no KV yet.",),
        explanation="The step writes 15 + 12 = 27 slots, in 4 blocks. It keeps 15 + 9 = 24, in 3.",
    ),
    Exercise(
        name="papers_rate",
        solution=0.8,
        check=number(
            0.8,
            {
                80: "Give a share between 0 and 1, not a percentage.",
                0.5: "That is our rule's rate, for the draft's favourite.",
                0.35: "That is how often two separate draws agree. This rule does better.",
            },
            "For each token, multiply the probabilities that it is drafted and then accepted.",
            within=0.01,
        ),
        hints=("q times min(1, p / q) is min(p, q).",),
        explanation="min(0.5, 0.4) + min(0.4, 0.3) + min(0.1, 0.3) = 0.8. Ours is right when "
        "the model draws the draft's favourite, which is half of the time.",
    ),
]
