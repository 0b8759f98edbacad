"""Questions on prompts that hit the cache (day 25)."""

from collections.abc import Sequence
from random import Random

from kestrel.course.quiz.question import Question, choice_of, sum_of
from kestrel.lessons.traffic.log import Sent
from kestrel.lessons.traffic.reuse import Overlap, study


def _text(number: int, length: int) -> list[int]:
    """Texts with different numbers have no token in common."""
    return list(range(1000 * number, 1000 * number + length))


def _follow(prompts: Sequence[list[int]], salts: Sequence[str] = ()) -> list[Overlap]:
    return study(Sent(n, ids, salts[n] if salts else None) for n, ids in enumerate(prompts))


def layout_that_reuses_most(dice: Random) -> Question:
    names = ["rules", "tools", "account", "history", "time"]
    sizes = dict(zip(names, [*dice.sample(range(40, 200, 10), 4), 10], strict=True))
    old = {name: _text(n, sizes[name]) for n, name in enumerate(names)}
    new = old | {"history": old["history"] + _text(6, 30), "time": _text(7, 10)}
    found: dict[int, tuple[str, int]] = {}  # a layout and its break, by the tokens that it reuses
    while len(found) < 4:
        order = dice.sample(names, 5)
        if order[0] != "time" and set(order[3:]) != {"history", "time"}:
            prompts = [[token for name in order for token in parts[name]] for parts in (old, new)]
            second = _follow(prompts)[1]
            found[second.reused] = f"`{', '.join(order)}`", second.shared
    best, shared = found.pop(most := max(found))
    rows = "\n".join(f"| `{name}` | {size} |" for name, size in sizes.items())
    return choice_of(
        dice,
        "layout_that_reuses_most",
        "A customer's first prompt has these parts, which each start with a different token. In "
        "the second prompt, `history` has grown by 30 new tokens at its end, and `time` differs "
        "from its first token on. The rest is the same. Blocks hold 16 tokens. Which of these "
        "orders reuses the most of the second prompt?\n\n"
        f"| Part | Tokens |\n|---|---|\n{rows}",
        best,
        {
            layout: f"Its break comes after {place} tokens, so it reuses {reused}. The parts after "
            "the break are lost, even those that have not changed."
            for reused, (layout, place) in found.items()
        },
        "The break is at the start of `time` or at the end of the old `history`, whichever comes "
        f"first. Add up the tokens before it. The order {best} has {shared}, and reuses the {most} "
        f"that are in whole blocks. The other orders reuse `{sorted(found)}`.",
    )


def cost_of_a_sliding_window(dice: Random) -> Question:
    rules = 16 * dice.randint(3, 9) + dice.choice([2, 4, 8, 12])
    turn, window = dice.choice([20, 30, 40, 50]), dice.randint(3, 6)
    chat = [token for n in range(1, window + 2) for token in _text(n, turn)]
    prompts = [_text(0, rules) + chat[: n * turn][-window * turn :] for n in range(1, window + 2)]
    grown, slid = _follow(prompts)[-2:]
    costs = [each.tokens - each.reused for each in (grown, slid)]
    return sum_of(
        "cost_of_a_sliding_window",
        f"A chat's prompt is {rules} tokens of rules, and then its latest turns, up to {window} of "
        f"them, with the newest last. Each turn has {turn} tokens, and starts with a token of its "
        "own. Blocks hold 16 tokens, and the cache keeps every earlier prompt. How many prompt "
        f"tokens are computed for turn {window} and turn {window + 1} together?",
        sum(costs),
        {
            costs[0] + turn: "Once the window slides, a different turn follows the rules. The "
            "turns after that break are lost.",
            2 * costs[1]: f"At turn {window} nothing has been dropped yet, so its prompt starts "
            "with the whole of the one before.",
            sum(costs) - grown.ragged - slid.ragged: "The ragged tokens, in the block that a break "
            "cuts, are computed again too.",
        },
        f"Both prompts have {slid.tokens} tokens. Turn {window} starts with all {grown.shared} of "
        f"the prompt before, so it reuses {grown.reused} and computes {costs[0]}. Turn "
        f"{window + 1} drops the first turn, so its break is right after the rules. It reuses "
        f"{slid.reused} and computes {costs[1]}. The sum is {sum(costs)}.",
    )


def reuse_among_tenants(dice: Random) -> Question:
    system = 16 * dice.randint(2, 5) + dice.randint(1, 15)
    sizes = {name: dice.randrange(40, 130, 10) for name in "XY"}
    while True:
        salts, documents = dice.choices("ab", k=5), dice.choices("XY", k=5)
        if len(set(salts)) == 2 and len(set(zip(salts, documents, strict=True))) in (3, 4):
            break
    prompts = [
        _text(0, system) + _text(1 + "XY".index(name), sizes[name]) + _text(3 + n, 10)
        for n, name in enumerate(documents)
    ]
    found = _follow(prompts, salts)
    shared, reused = [each.shared for each in found], [each.reused for each in found]
    rows = "\n".join(f"| {n + 1} | `{salts[n]}` | {documents[n]} |" for n in range(5))
    return sum_of(
        "reuse_among_tenants",
        f"Each prompt is the same system prompt of {system} tokens, then a document, and then a "
        f"new question. Document X has {sizes['X']} tokens, and Y has {sizes['Y']}. Different "
        "documents and questions differ from their first token. Blocks hold 16 tokens, and the "
        "cache starts empty, with room for everything. The requests run one after another. How "
        "many tokens are reused in all?\n\n"
        f"| Request | `cache_salt` | Document |\n|---|---|---|\n{rows}",
        sum(reused),
        {
            sum(each.reused for each in _follow(prompts)): "A salt goes into the root of the "
            "chain, so two tenants share nothing, not even the system prompt.",
            sum(shared): "Only whole blocks are reused. Round each request down to a multiple of "
            "16.",
            sum(each.reused for each in found if each.shared > system): "A tenant's request about "
            "another document still hits on the system prompt.",
        },
        "Compare each request only with the earlier ones that have its salt. The tokens before "
        f"their breaks are `{shared}`. In whole blocks that is `{reused}`, or {sum(reused)} in "
        "all.",
    )


QUESTIONS = [layout_that_reuses_most, cost_of_a_sliding_window, reuse_among_tenants]
