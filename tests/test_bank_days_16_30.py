"""Solve the questions of days 16 to 30 from their text alone, by other means than the bank's."""

import ast
import asyncio
import math
import re
import selectors
from collections import Counter
from functools import cache
from itertools import accumulate, pairwise
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest

from kestrel.course.quiz.bank import generators_of
from kestrel.course.quiz.days import day16, day18, day19, day20, day21, day22, day23, day24, day28
from kestrel.course.quiz.mutants import outcome
from kestrel.engine.cache import Cache
from kestrel.engine.params import SamplingParams
from kestrel.engine.pool import BlockPool
from kestrel.engine.request import Request
from kestrel.engine.sampler import kept_weights
from kestrel.engine.scheduler import Scheduler
from kestrel.lessons.decoding.contiguous import generate
from kestrel.lessons.decoding.paged import BlockTable
from kestrel.lessons.traffic.log import Sent
from kestrel.lessons.traffic.reuse import study

SEEDS = 40
GENERATORS = {each.__name__: each for day in range(16, 31) for each in generators_of(day)}
SOLVERS = {}


@cache
def draws(name):
    return [GENERATORS[name](Random(seed)) for seed in range(SEEDS)]


def solver(function):
    SOLVERS[function.__name__] = function
    return function


def numbers(text):
    """Those of the first paragraph, outside backticks."""
    prose = re.sub(r"`[^`]*`", "", text.split("\n\n")[0])
    return [ast.literal_eval(n.replace(",", "")) for n in re.findall(r"\d+(?:[,.]\d+)*", prose)]


def lists(text):
    return [ast.literal_eval(each) for each in re.findall(r"`(\[.*?\])`", text)]


def table(text):
    return [[x.strip(" `") for x in row.split("|")[1:-1]] for row in re.findall(r"\|.*", text)[2:]]


def code(text):
    return re.search(r"```\w+\n(.*)\n```", text, re.S)[1]


def letters(text):
    return re.search(r"`([A-E ]+)`", text)[1].split()


def up(tokens, size):
    return math.ceil(tokens / size)


@solver
def denominator_after_two_tiles(text):
    *_, old, denominator = numbers(text)
    scores = [old] * denominator + [x for tile in lists(text) for x in tile]
    return sum(2 ** (x - max(scores)) for x in scores)


@solver
def keys_and_values_loaded(text):
    n, dim, rows, keys = numbers(text)
    allowed = np.tri(n).reshape(n // rows, rows, n // keys, keys).any(axis=(1, 3))
    return allowed.sum() * keys * dim * 8 / 1024


@solver
def one_token_attends(text):
    at, (query, *keys) = numbers(text)[1], lists(text)
    weights = [2.718 ** (np.dot(query, key) / 2) for key in keys[: at + 1]]
    return np.average([int(row[2]) for row in table(text)[: at + 1]], weights=weights)


@solver
def tokens_after_two_merges(text):
    words = [word for word, count in table(text) for _ in range(int(count))]
    for piece in "12":
        pairs = Counter(a + b for word in words for a, b in pairwise(word))
        (best, most), (_, fewer) = pairs.most_common(2)
        assert most > fewer
        words = [word.replace(best, piece) for word in words]
    return len("".join(words))


@solver
def rows_that_change(text):
    name, at = re.search(r"`(\w+)\[(\d+)\]`", text).groups()
    return f"Row {at} alone" if name == "queries" else f"Rows {at} to {numbers(text)[0] - 1}"


@solver
def dot_product_after_rope(text):
    (query, key), (*_, m, n) = lists(text), numbers(text)
    return sum(
        (complex(*query[i::2]) * turn ** (m - n) * complex(*key[i::2]).conjugate()).real
        for i, turn in enumerate([1j, 1j**0.5])
    )


@solver
def rows_through_the_mlps(text):
    return (numbers(text)[0] - 1) * sum(lists(text)[0]) + 3


@solver
def tpot_of_a_busy_server(text):
    millions, layers, _, kv_heads, dim, _, users, context, speed = numbers(text)
    return (2e6 * millions + 4 * layers * kv_heads * dim * users * context) / speed / 1e6


@solver
def passes_over_the_weights(text):
    prompt, most, ms, _, new = numbers(text)
    return up(prompt, most) * ms + prompt + (new - 1) * (ms + 1)


@solver
def longest_stretch_left(text):
    slots, *sizes, late = (n // 100 for n in numbers(text))
    memory = "".join(name * n for name, n in zip("ABCDEF", sizes, strict=True)).ljust(slots, ".")
    for name in re.search(r"Then (.), (.) and (.) end", text).groups():
        memory = memory.replace(name, ".")
    return 100 * max(map(len, re.findall(r"\.+", memory.replace("." * late, "G" * late, 1))))


@solver
def free_after_the_parent_ends(text):
    total, size, _, b_fork, b_end, c_fork, c_end = numbers(text)
    return total - up(b_end, size) - up(c_end, size) + min(b_fork, c_fork) // size


@solver
def slots_of_a_step(text):
    slots = []
    for _, count, start, blocks in table(text):
        every = [4 * block + offset for block in ast.literal_eval(blocks) for offset in range(4)]
        slots += every[int(start) :][: int(count)]
    return f"`{slots}`"


@solver
def blocks_visited(text):
    size, a, b, count, start, _ = numbers(text)
    return sum(len({p // size for p in range(n + 1)}) for n in (a, b, *range(start, start + count)))


@solver
def steps_saved_by_continuous_batching(text):
    [replies], free_at = lists(text), [0, 0, 0]
    for reply in replies:
        free_at[free_at.index(min(free_at))] += reply
    return max(replies[:3]) + max(replies[3:6]) + replies[6] - max(free_at)


@solver
def prompt_left_after_four_steps(text):
    a, b, c, reply, _, budget = numbers(text)
    b_prefilled = 2 if a + 1 + b <= 2 * budget else 3
    return c - (4 * budget - a - b - (reply - 1) - (4 - b_prefilled))


@solver
def tokens_lost_to_preemption(text):
    [running], free, lost = lists(text), int("One block is free." in text), 0
    while running:
        if running[0] % 4 == 0 and not free:
            lost, free = lost + running[-1], up(running.pop(), 4)
        else:
            free -= running.pop(0) % 4 == 0
    return lost


@solver
def where_the_draw_lands(text):
    [shares], u, p = lists(text), numbers(text)[-1], float(re.search(r"top_p=(.*?)`", text)[1])
    best = sorted(shares, reverse=True)[:4]
    kept = [share for n, share in enumerate(best) if sum(best[:n]) < p * sum(best)]
    line = [token for token, share in enumerate(shares) if share in kept for _ in range(share)]
    return f"Token {line[int(u * len(line))]}"


@solver
def sum_split_in_two(text):
    terms = lists(text)[0]
    return sum(8 * round(n / 8) for n in (*terms[1:4], sum(terms[4:])))


@solver
def entries_in_the_tree(text):
    prompts = map(ast.literal_eval, code(text).splitlines())
    return len({tuple(p[:end]) for p in prompts for end in range(2, len(p) + 1, 2)})


@solver
def holders_along_a_table(text):
    size, length, _, _, with_c, _ = numbers(text)
    ends = range(size, length + size, size)
    return f"`{[1 + (end <= length) + (end <= with_c) for end in ends]}`"


@solver
def layout_that_reuses_most(text, options):
    sizes = {name: int(size) for name, size in table(text)}

    def reused(option):
        same = re.match(r".*?(history|(?=time))", option)[0]
        return sum(sizes[name] for name in re.findall(r"\w+", same)) // 16

    *_, second, best = sorted(options, key=reused)
    assert reused(best) > reused(second)
    return best


@solver
def cost_of_a_sliding_window(text):
    rules, window, turn, *_ = numbers(text)
    return turn + (rules + (window - 1) * turn) % 16 + window * turn + rules % 16


@solver
def reuse_among_tenants(text):
    (system, x, y, _), seen, total = numbers(text), set(), 0
    for _, salt, name in table(text):
        total += (system * (salt in seen) + {"X": x, "Y": y}[name] * (salt + name in seen)) // 16
        seen |= {salt, salt + name}
    return 16 * total


@solver
def blocks_that_hit_under_lru(text):
    (*sizes, capacity), cached, hits = numbers(text), [], 0
    for name in letters(text):
        hits += cached.count(name)
        others = [each for each in cached if each != name]
        cached = (others + [name] * sizes["ABC".index(name)])[-capacity:]
    return hits


@solver
def next_three_victims(text):
    rows, gone = table(text), []
    for _ in range(3):
        leaves = [row for row in rows if row[3] == "0" and all(row[0] != x[1] for x in rows)]
        rows.remove(victim := min(leaves, key=lambda row: int(row[2])))
        gone.append(victim[0])
    return ", ".join(gone)


@solver
def hits_under_lfu(text):
    uses, hits = {}, 0  # the least recently used comes first
    for name in letters(text):
        hits += name in uses
        if name not in uses and len(uses) == 3:
            del uses[min(uses, key=uses.get)]
        uses[name] = uses.pop(name, 0) + 1
    return hits


@solver
def longest_wait_for_a_file(text):
    rate, token_bytes, size, speed = numbers(text)
    return 1000 * size * (1 / rate - token_bytes / speed / 1e6)


@solver
def tokens_left_after_both_tiers(text):
    (length, size, _), (memory, stored) = numbers(text), lists(text)
    return length - size * min(set(range(99)) - {*memory, *stored})


@solver
def restart_that_is_fooled(text, options):
    def fools(option):
        changed = set(re.findall(r"`(\w+)`", option))
        hits = not changed & set(re.findall(r"\w+", code(text)))
        return hits and changed & {"weights", "rope_theta", "dtype", "kernels"}

    [answer] = filter(fools, options)
    return answer


@solver
def kilobytes_left_by_kills(text):
    files, size = numbers(text)
    folder = dict.fromkeys("ABCDEFGHI"[:files], size)
    for writer, (block, method, written, killed) in enumerate(table(text)):
        folder[block if method == "in_place" else writer] = int(written)
        if method == "by_rename" and killed == "no":
            folder[block] = folder.pop(writer)
    return sum(folder.values())


@solver
def failures_reported(text):
    return len(re.findall(r"^(?:ok +)*short", code(text), re.M))


@solver
def when_the_card_finishes(text):
    [durations], launch = lists(text), numbers(text)[1]
    return max(launch * (n + 1) + sum(durations[n:]) for n in range(6))


@solver
def rows_of_padding(text):
    sizes, needs = lists(text)
    running = [sum(need >= step for need in needs) for step in range(1, max(needs) + 1)]
    return sum(min((size for size in sizes if size >= n), default=n) - n for n in running)


@solver
def what_the_replay_writes(text):
    tape = []

    def record(step):
        step()
        return lambda: np.multiply(*tape[0])

    names = {"np": np, "record": record, "scale": lambda *arguments: tape.append(arguments)}
    exec(code(text), names)
    return f"`{names['out'].tolist()}`"


@solver
def misses_that_a_server_can_afford(text):
    hit, miss, rate = numbers(text)
    return np.interp(1000, [rate * hit, rate * miss], [0, 100])


@solver
def ttft_behind_a_miss(text):
    (hit, miss, _, _, *missed, _), [arrivals] = numbers(text), lists(text)
    costs = [miss if n in missed else hit for n in range(1, 7)]
    return max(arrivals[n] + sum(costs[n:]) for n in range(6)) - arrivals[-1]


class Clock(selectors.DefaultSelector):
    """Waiting moves the time on, and takes none."""

    now = 0

    def select(self, timeout=None):
        self.now += timeout or 0
        return []


class PretendLoop(asyncio.SelectorEventLoop):
    def __init__(self, clock):
        self.clock = clock
        super().__init__(clock)

    def time(self):
        return self.clock.now


@solver
def order_on_the_event_loop(text):
    sent, clock = [], Clock()
    names = {"asyncio": asyncio, "time": SimpleNamespace(sleep=clock.select), "send": sent.append}
    program = compile(code(text), "<question>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    loop = PretendLoop(clock)
    loop.run_until_complete(eval(program, names))
    loop.close()
    return f"`{' '.join(sent)}`"


@pytest.mark.parametrize("name", SOLVERS)
def test_the_text_alone_gives_the_answer(name):
    solve = SOLVERS[name]
    for question in draws(name):
        found = solve(*(question.text, question.options)[: solve.__code__.co_argcount])
        if not question.options:
            found = pytest.approx(found, rel=question.within + 1e-9, abs=1e-9)
        assert question.answer == found, question.text


def denominator(tiles):
    return sum(2.0 ** (x - np.max(tiles).item()) for tile in tiles for x in tile)


def layer(x, attention, gate, up):
    stream = x + attention * int(np.sign(x))
    sign = 1 if stream > 0 else -1
    return stream + gate * up * (gate * sign > 0)


def steps(prompt, reply):
    sent = []

    def forward(pending, start, cache):
        sent.append((pending, start))
        return np.eye(100)[reply[len(sent) - 1]]

    assert list(generate(SimpleNamespace(forward=forward), prompt, len(reply), object())) == reply
    return sent


def append(table, position, size, free):
    real = BlockTable(SimpleNamespace(block_size=size))
    real.blocks = [*table, free][: BlockPool(1, size).blocks_for(position + 1)]
    return len(real.blocks), real.slot(position)


def attend(pool, table, position):
    return list(accumulate(np.take(pool, table, axis=0).ravel().tolist()))[position], position + 1


def fitting(waiting, running, max_seqs, available):
    scheduler = Scheduler(BlockPool(available, 4), Cache(), max_seqs, 512)
    scheduler.running = [Request([0]) for _ in range(running)]
    for tokens in waiting:
        scheduler.add(Request([0] * tokens))
    return [len(request.tokens) for request in scheduler.fitting()]


def chances(logits, temperature, k):
    params = SamplingParams(temperature=temperature, top_k=k)
    weights = kept_weights(np.multiply(logits, math.log(2)), params)
    return [round(100 * weight / weights.sum()) for weight in weights]


def reused(old, new):
    return study([Sent(1, old), Sent(2, new)], 2)[1].reused


def save(name, kv):
    return [(name, tuple(kv)), *kv]


def load(name, file):
    return file[1:] if file == save(name, file[1:]) else None


PARTS = {  # the functions above do what these should, with the book's own code where it has any
    "row_that_shows_the_bug": day16.ONLINE,
    "fix_the_layer": day18.LAYER,
    "fix_the_cached_loop": day19.LOOP,
    "token_that_shows_the_bug": day20.APPEND,
    "fix_the_walk": day21.WALK,
    "fix_the_admission": day22.FITTING,
    "fix_the_sampler": day23.CHANCES,
    "prompt_that_shows_the_bug": day24.MATCH,
    "damage_that_gets_through": day28.SEAL,
}


@pytest.mark.parametrize("name", PARTS)
def test_a_part_is_right_before_it_is_mutated(name):
    for seed in range(SEEDS):
        call = PARTS[name].call(Random(seed))
        assert outcome(PARTS[name].lines, call) == repr(eval(call)), call


@pytest.mark.parametrize("name", PARTS)
def test_running_the_code_as_shown_picks_one_option(name):
    for question in draws(name):
        lines = [re.sub(r"^ *\d+  ", "", line) for line in code(question.text).splitlines()]
        picked = []
        for option in question.options:
            if change := re.fullmatch(r"Line (\d+): `(.*)`", option):
                at, call = int(change[1]) - 1, re.search(r"`(.*?)` gives", question.text)[1]
                fixed = [*lines[:at], re.match(" *", lines[at])[0] + change[2], *lines[at + 1 :]]
                picked += [option] * (outcome(fixed, call) == repr(eval(call)))
            else:
                picked += [option] * (outcome(lines, option[1:-1]) != repr(eval(option[1:-1])))
        assert picked == [question.answer]


def test_every_generator_is_checked():
    assert SOLVERS.keys() | PARTS.keys() == GENERATORS.keys()


@pytest.mark.parametrize("name", GENERATORS)
def test_nearly_every_draw_keeps_two_slips(name):
    """With some numbers a slip gives the right answer, or the same as another slip."""
    assert sum(len(question.slips) >= 2 for question in draws(name)) >= 0.9 * SEEDS
