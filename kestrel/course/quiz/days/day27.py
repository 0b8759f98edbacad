"""Questions on the disk tier (day 27)."""

from random import Random

from kestrel.cache.fingerprint import root
from kestrel.course.quiz.question import Question, choice_of, sum_of
from kestrel.engine.request import Request
from kestrel.lessons.crashes.toy import ToyCache, kv_of

# Two values of each setting. KV depends on the first four, and not on the others.
SETTINGS = {
    "weights": ("first", "retrained"),
    "rope_theta": (100_000, 50_000),
    "dtype": ("bfloat16", "float16"),
    "kernels": ("cpu", "reference"),
    "temperature": (0, 0.8),
    "num_threads": (4, 8),
    "num_blocks": (64, 256),
    "model_path": ("a/", "b/"),
}
MATTER, HARMLESS = list(SETTINGS)[:4], list(SETTINGS)[4:]


def longest_wait_for_a_file(dice: Random) -> Question:
    while True:
        size, rate = dice.choice([16, 32, 64]), dice.choice([500, 1000, 2000, 4000])
        kilobytes, speed = dice.choice([20, 25, 50, 100]), dice.choice([100, 200, 400, 500])
        computing, reading = size * 1000 / rate, size * kilobytes / speed
        if reading < computing:
            break
    answer = round(computing - reading, 3)
    return sum_of(
        "longest_wait_for_a_file",
        f"An engine prefills {rate:,} tokens a second. A token's KV is {kilobytes * 1000:,} bytes, "
        f"and each file holds one block of {size} tokens. A network folder delivers {speed} "
        "million bytes a second, but only after a fixed wait for each file. Files are read one "
        "after another. At what wait, in milliseconds, does loading take exactly as long as "
        "computing?",
        answer,
        {
            round(computing, 3): "That is the time to compute a block. Reading its bytes uses up "
            "part of that time.",
            round(answer / size, 3): "That is for one token. The wait is paid once for a block.",
            round(computing - reading / size, 3): "A file holds the KV of a whole block, and not "
            "of one token.",
        },
        f"Computing a block takes {size} / {rate:,} seconds, or {computing:g} ms. Its file has "
        f"{size * kilobytes * 1000:,} bytes, which arrive in {reading:g} ms. So the two are level "
        f"at a wait of {answer:g} ms. With a longer wait, computing wins.",
    )


def tokens_left_after_both_tiers(dice: Random) -> Question:
    size, blocks = dice.choice([4, 8, 16]), dice.randint(8, 11)
    length, in_memory = blocks * size + dice.randint(1, size - 1), dice.randint(2, 4)
    early, gap = dice.randrange(in_memory), dice.randint(in_memory + 1, blocks - 2)
    stored = [n for n in range(blocks) if n not in (early, gap)]
    cache, tokens = ToyCache(32, size), list(range(length))
    cache.compute(tokens[: in_memory * size])
    names = cache.reusable(request := Request(tokens))
    cache.store.blocks = {names[n]: kv_of(names[n], size) for n in stored}
    cache.claim(request)
    return sum_of(
        "tokens_left_after_both_tiers",
        f"A prompt has {length} tokens. Blocks hold {size}, and are numbered from 0. Memory has "
        f"the prompt's blocks `{list(range(in_memory))}`. The folder has sound files for its "
        f"blocks `{stored}`. The pool has plenty of room. How many of the prompt's tokens does the "
        "engine compute?",
        request.pending,
        {
            length - early * size: "Memory is asked first, so the store is never asked for block "
            f"{early}.",
            length - in_memory * size: "The store continues the prefix from where memory ends.",
            length - (blocks - 1) * size: "Restoring stops at the first block that the store "
            "lacks. The files after it are not read.",
            request.pending - length % size: "The tokens after the last full block must run too.",
        },
        f"Memory gives the first {in_memory} blocks. The store goes on from there, and stops at "
        f"block {gap}, which it lacks. So {gap} × {size} = {request.computed} tokens are reused, "
        f"and the other {request.pending} are computed.",
    )


def restart_that_is_fooled(dice: Random) -> Question:
    forgotten, *covered = dice.sample(MATTER, 4)
    first, second, needless = dice.sample(HARMLESS, 3)
    fields = dice.sample([*covered, needless], 4)

    def hashed(changed: list[str]) -> bytes:
        return root(*(SETTINGS[name][name in changed] for name in fields))

    options, seen = {}, dice.choice(fields)
    for pair in [[forgotten, first], [forgotten, seen], [second, seen], [first, second]]:
        one, other = sorted(pair)
        option = f"A change of `{one}` and `{other}`"
        if hashed(pair) != hashed([]):
            options[option] = (
                f"`{seen}` is in the root hash, so every name changes. That is only a miss."
            )
        elif set(pair) & set(MATTER):
            answer = option
        else:
            options[option] = "The files hit, and rightly so. KV depends on neither of these."
    return choice_of(
        dice,
        "restart_that_is_fooled",
        "An engine makes its root hash with this line, which has a bug. It saves a prompt's "
        "blocks. It is then restarted on the same folder with two settings changed, and gets the "
        "same prompt. After which change does it reuse KV that differs from what it would compute?"
        f"\n\n```python\nroot({', '.join(fields)}, block_size, tenant)\n```",
        answer,
        options,
        f"KV depends on `{forgotten}`, and the line leaves it out. A wrong hit needs that setting "
        f"to change while the root hash stays the same. `{first}` is not in the line either, so "
        "after these two changes the old files still have the names that the engine asks for.",
    )


QUESTIONS = [longest_wait_for_a_file, tokens_left_after_both_tiers, restart_that_is_fooled]
