"""Questions on the KV cache (day 19)."""

from random import Random

from kestrel.course.exercises.day19 import batch_limit
from kestrel.course.quiz.mutants import Mutation, Part, which_change
from kestrel.course.quiz.question import Question, sum_of
from kestrel.engine.span import next_span


def tpot_of_a_busy_server(dice: Random) -> Question:
    layers, kv_heads, group = dice.choice([10, 20, 25]), dice.choice([2, 4]), dice.choice([3, 4])
    users, context = dice.choice([5, 10, 20]), dice.choice([1000, 2000, 4000])
    millions, gb_per_second = dice.choice([200, 400, 500]), dice.choice([20, 40, 50, 100])
    weights, token = 2 * millions * 10**6, layers * 2 * kv_heads * 64 * 2

    def tpot(weight_bytes: int, kv_bytes: int) -> float:
        rate = batch_limit(gb_per_second * 1e9, weight_bytes, kv_bytes, [context] * users)
        return round(1000 * users / rate, 2)

    kv = users * context * token
    return sum_of(
        "tpot_of_a_busy_server",
        f"A model has {millions} million weights and {layers} layers. A layer has "
        f"{kv_heads * group} query heads and {kv_heads} KV heads, of 64 numbers each. Weights and "
        f"KV are in bf16. Each decode step serves {users} conversations, which each have "
        f"{context:,} tokens in the cache. The only limit is reading memory, at {gb_per_second} "
        "GB/s. What is the TPOT in milliseconds, to two decimal places?",
        tpot(weights, token),
        {
            tpot(weights, 0): "That reads only the weights. A step reads all the KV too.",
            tpot(weights, token // users): "The conversations share the weights, but not their KV.",
            tpot(weights * users, token): "One pass over the weights serves every conversation.",
            tpot(weights, token * group): "Only KV heads are cached. Queries are not used again.",
            tpot(weights, token // 2): "A factor of two is missing from the KV. There are keys and "
            "values, and each number has two bytes.",
        },
        f"A token's KV is {layers} × 2 × {kv_heads} × 64 × 2 = {token:,} bytes. A step reads that "
        f"for {users * context:,} tokens, which is {kv / 1e6:g} MB. It reads the "
        f"{weights / 1e6:g} MB of weights once. At {gb_per_second} MB a millisecond, the two take "
        f"{tpot(weights, token)} ms, and each conversation gets one token.",
        within=0.003,
    )


def passes_over_the_weights(dice: Random) -> Question:
    most, new = dice.choice([8, 16, 32]), dice.randint(4, 12)
    prompt, ms = most * dice.randint(2, 5) + dice.randint(1, most - 1), dice.choice([10, 20, 30])
    tokens, computed, spans = [0] * prompt, 0, []
    while len(tokens) < prompt + new:
        spans.append(span := next_span(tokens, computed, min(len(tokens) - computed, most), [0]))
        computed += len(span.token_ids)
        if span.wants_logits:
            tokens.append(0)
    chunks = [len(span.token_ids) for span in spans if span.start < prompt]
    answer = len(spans) * ms + computed
    return sum_of(
        "passes_over_the_weights",
        f"A prompt has {prompt} tokens, and the model takes at most {most} tokens in a step. A "
        f"step costs {ms} ms for reading the weights, plus 1 ms for each token in it. The loop has "
        "a KV cache, and does no needless work. After how many milliseconds is the last of "
        f"{new} new tokens known?",
        answer,
        {
            answer + ms + 1: "That is one step too many. The last chunk of the prompt gives the "
            "first new token, and the last new token never goes through the model.",
            answer + 1: "The last new token never goes through the model.",
            new * ms + computed: f"The prompt does not fit in one step. It takes {len(chunks)}.",
            answer - ms: f"One step is missing. The prompt's last chunk, of {chunks[-1]}, still "
            "reads all the weights.",
        },
        f"The prompt goes in chunks of `{chunks}`, and the last of these gives the first new "
        f"token. Each of the other {new - 1} takes a step of one token. That is {len(spans)} steps "
        f"and {computed} tokens, so the time is {len(spans)} × {ms} + {computed} = {answer} ms.",
    )


LOOP = Part(
    "This should list what greedy decoding with a KV cache sends to the model: each step's tokens, "
    "and the position of the first of them. `reply` holds the tokens that the model chooses.",
    """
    def steps(prompt, reply):
        sent, pending, start = [], prompt, 0
        for token in reply:
            sent.append((pending, start))
            start += len(pending)
            pending = [token]
        return sent
    """,
    [
        Mutation(
            "start += len(pending)",
            "start += 1",
            "The first step caches the whole prompt, so the next position is its length. This "
            "writes over the prompt's KV, and gives RoPE the wrong position.",
        ),
        Mutation(
            "start += len(pending)",
            "start += len(prompt)",
            "Each step after the first caches one token.",
        ),
        Mutation(
            "pending = [token]",
            "pending = pending + [token]",
            "The earlier tokens are in the cache already. Only the new one must be sent.",
        ),
        Mutation(
            "pending = [token]", "pending = prompt + [token]", "The prompt is in the cache already."
        ),
        Mutation(
            "(pending, start)",
            "(pending, 0)",
            "A lone token must be told its position, or RoPE turns it as if it were the first.",
        ),
        Mutation(
            "(pending, start)", "(pending, len(sent))", "A position counts tokens, and not steps."
        ),
        Mutation(
            "[], prompt, 0",
            "[], prompt[-1:], 0",
            "The cache starts empty, so the whole prompt must go through the model once.",
        ),
        Mutation(
            "[], prompt, 0", "[], prompt, len(prompt)", "The prompt's first token is at position 0."
        ),
        Mutation(
            "in reply:",
            "in reply[1:]:",
            "The first token of the reply must go through the model too, to give the second.",
        ),
        Mutation(
            "in reply:",
            "in prompt + reply:",
            "The whole prompt goes through the model in one step.",
        ),
    ],
    lambda dice: (
        f"steps({dice.sample(range(10, 50), dice.randint(2, 4))}, {dice.sample(range(50, 99), 3)})"
    ),
)


def fix_the_cached_loop(dice: Random) -> Question:
    return which_change(dice, "fix_the_cached_loop", LOOP)


QUESTIONS = [tpot_of_a_busy_server, passes_over_the_weights, fix_the_cached_loop]
