"""Questions on the forward pass (day 18)."""

from random import Random

import numpy as np

from kestrel.course.exercises.numpy_kernels import rotate_pairs
from kestrel.course.quiz.mutants import Mutation, Part, which_change
from kestrel.course.quiz.question import Question, sum_of
from kestrel.kernels.interface import Span, make_batch


def _turned(head: list[int], position: int) -> np.ndarray:
    """Pair 0 turns by 90 degrees a token, and pair 1 by 45. At even positions, both stay whole."""
    angles = position * np.radians([90, 45])
    return rotate_pairs(np.array(head), np.cos(angles), np.sin(angles)).round().astype(int)


def dot_product_after_rope(dice: Random) -> Question:
    while True:
        query, key = dice.choices(range(1, 6), k=4), dice.choices(range(1, 6), k=4)
        key_at, gap = dice.randrange(100, 1000, 2), dice.choice([2, 6, 10, 14])
        answer = int(_turned(query, key_at + gap) @ _turned(key, key_at))
        swapped = [[head[i] for i in (0, 2, 1, 3)] for head in (query, key)]
        slips: dict[float, str] = {
            int(np.dot(query, key)): "That is with no turn. The two turns cancel only when the "
            "positions are equal.",
            int(_turned(query, -gap) @ key): "That turns the query backwards. It is the later "
            "token, so it has turned further than the key.",
            int(_turned(swapped[0], gap) @ swapped[1]): "That pairs neighbours. In a head of four, "
            "number 0 pairs with number 2, and number 1 with number 3.",
        }
        if answer not in slips:
            break
    return sum_of(
        "dot_product_after_rope",
        "A head has four numbers, which RoPE pairs and turns as in the chapter. For each token, "
        f"pair 0 turns by 90° and pair 1 by 45°. The query `{query}` is at position "
        f"{key_at + gap}, and the key `{key}` is at position {key_at}. What is their dot product "
        "after both have been turned? Do not divide it by anything.",
        answer,
        slips,
        f"Only the gap of {gap} matters, so leave the key alone, and turn the query as if it were "
        f"at position {gap}. Without whole circles, numbers 0 and 2 turn by {gap * 90 % 360}°, and "
        f"numbers 1 and 3 by {gap * 45 % 360}°. The query becomes "
        f"`{_turned(query, gap).tolist()}`, and its dot product with `{key}` is {answer}.",
    )


def rows_through_the_mlps(dice: Random) -> Question:
    layers, lengths = dice.randint(3, 8), dice.sample(range(3, 13), 4)
    unfinished = dice.randrange(4)
    spans = [Span([0] * n, 0, [text], text != unfinished) for text, n in enumerate(lengths)]
    batch = make_batch(spans, 16)
    rows, wanted = len(batch.token_ids), len(batch.logit_rows)
    answer = (layers - 1) * rows + wanted
    return sum_of(
        "rows_through_the_mlps",
        f"The engine's forward pass runs one step of a model with {layers} layers. The batch holds "
        f"four texts, of `{lengths}` tokens. The text of {lengths[unfinished]} tokens is only the "
        "beginning of a long prompt. Each of the others needs its next token. The pass "
        "narrows as early as it can. Add up the rows that go through the MLP half of each layer. "
        "What is the total?",
        answer,
        {
            layers * rows: "That narrows after the last MLP half. Nothing reads that half's result "
            "for the other rows, so they can go before it.",
            layers * wanted: "Every row must leave its KV in the next layer, so it needs each MLP "
            "half but the last.",
            answer + 1: "The beginning of a prompt needs no logits. Its next token is known.",
            answer - wanted: "The rows whose logits are wanted still need the last MLP half.",
        },
        f"The batch has {rows} rows. All of them pass through the first {layers - 1} layers, "
        "because the last layer's KV depends on that. Then only the rows "
        f"`{batch.logit_rows.tolist()}` go on. The total is {layers - 1} × {rows} + {wanted} = "
        f"{answer}.",
    )


def _one_number(dice: Random) -> str:
    x, gate, up = dice.choice([-5, -3, -2, 2, 3, 4, 6]), *dice.sample([-3, -2, 2, 3, 4], 2)
    return f"layer({x}, attention={dice.choice([-7, -4, 5, 7])}, gate={gate}, up={up})"


LAYER = Part(
    "This should have the plan of one layer of the model, shrunk so that a row is one number. "
    "Attention and each matrix are then one multiplication, and `down` is 1. `norm` stands for "
    "RMSNorm, and `act` for silu.",
    """
    def norm(x): return 1 if x > 0 else -1
    def act(g): return max(g, 0)
    def layer(x, attention, gate, up):
        update = attention * norm(x)
        stream = x + update
        normed = norm(stream)
        wide = act(gate * normed) * (up * normed)
        return stream + wide
    """,
    [
        Mutation(
            "attention * norm(x)",
            "attention * x",
            "Attention must read a copy that has been through the norm.",
        ),
        Mutation(
            "attention * norm(x)",
            "norm(attention * x)",
            "The norm comes before attention, not after it.",
        ),
        Mutation(
            "x + update",
            "norm(x) + update",
            "The norm is only for the copy that attention reads. The stream must keep its size.",
        ),
        Mutation(
            "x + update", "norm(x + update)", "The stream itself never goes through the norm."
        ),
        Mutation(
            "norm(stream)",
            "norm(x)",
            "The MLP must read the stream after attention's result has been added to it.",
        ),
        Mutation(
            "norm(stream)", "stream", "The MLP must read a copy that has been through the norm."
        ),
        Mutation(
            "act(gate * normed) * (up * normed)",
            "(gate * normed) * act(up * normed)",
            "The activation function belongs on the gate, and not on `up`.",
        ),
        Mutation(
            "act(gate * normed) * (up * normed)",
            "act(gate * normed) + (up * normed)",
            "The gate multiplies `up`. It is not added.",
        ),
        Mutation(
            "stream + wide",
            "x + wide",
            "The stream collects both additions. This loses attention's.",
        ),
        Mutation(
            "stream + wide",
            "normed + wide",
            "The MLP's result is added to the stream, not to the copy.",
        ),
    ],
    _one_number,
)


def fix_the_layer(dice: Random) -> Question:
    return which_change(dice, "fix_the_layer", LAYER)


QUESTIONS = [dot_product_after_rope, rows_through_the_mlps, fix_the_layer]
