"""Solve each question of days 1 to 15 from its text alone, by another method than its generator."""

import ast
import re
import subprocess
import sys
from collections import Counter
from functools import cache
from itertools import count, pairwise, product
from random import Random

import numpy as np
import pytest

from kestrel.course.exercises.day03 import cache_level
from kestrel.course.exercises.day11 import place_of_weight
from kestrel.course.exercises.day14 import resident_programs
from kestrel.course.quiz.bank import generators_of
from kestrel.course.quiz.mutants import Mutation, Part, which_change, which_input
from kestrel.lessons.gpu.cards import T4
from kestrel.lessons.loops.tiling import tiled_transpose
from kestrel.lessons.measure.roofline import Roofline

GENERATORS = {each.__name__: each for day in range(1, 16) for each in generators_of(day)}
SOLVERS = {}
LANES = range(32)


@cache
def draws(name):
    return [GENERATORS[name](Random(seed)) for seed in range(60)]


def solver(function):
    SOLVERS[function.__name__] = function
    return function


def numbers(text):
    """Those that are not part of a word, such as float32."""
    found = re.findall(r"(?<![\w.])\d+(?:,\d{3})*(?:\.\d+)?", text)
    return [ast.literal_eval(number.replace(",", "")) for number in found]


def code(question):
    return re.search(r"```python\n(.*?)\n```", question.text, re.S)[1]


def spans(text):
    return re.findall(r"`([^`\n]+)`", text)


def only(question, is_right):
    [option] = filter(is_right, question.options)
    return option


def least(question, cost):
    lowest = min(map(cost, question.options))
    return only(question, lambda option: cost(option) == lowest)


def for_each_lane(expression, **names):
    return [int(eval(expression, names | {"i": i})) for i in LANES]


def wavefronts(words):
    return max(Counter(word % 32 for word in set(words)).values())


@solver
def bandwidth_of_chasers(q):
    cores, pointers, latency, line, room, connection = numbers(q.text)
    return min(cores * min(pointers, room) * line / (latency * 1e-9) / 1e9, connection)


@solver
def last_read_arrives(q):
    waiting = {line[0]: set(re.findall(r"\b[a-h]\b", line[1:])) for line in code(q).splitlines()}
    for rounds in count(1):
        waiting = {value: needs for value, needs in waiting.items() if needs & set(waiting)}
        if not waiting:
            return rounds * numbers(q.text)[0]


@solver
def after_the_upgrade(q):
    old_bits, rate, bandwidth, _, bits, _ = numbers(q.text)
    return least(q, lambda option: abs(numbers(option)[0] * bits - rate * old_bits * bandwidth))


@solver
def address_in_a_view(q):
    _, columns, _, first, step, i, j = numbers(q.text)
    return ((first + j) * columns + step * i) * (8 if "int64" in q.text else 4)


@solver
def lines_of_a_patch(q):
    rows, columns, _, _, left, right = numbers(q.text)
    return len({(r * columns + c) // 16 for r in range(rows) for c in range(left, right)})


@solver
def largest_working_set(q):
    return least(q, lambda option: -len({i // 8 for i in range(*numbers(option))}))


@solver
def hits_and_misses(q):
    sets, ways, _, *addresses = numbers(q.text)
    return f"`{' '.join('HM'[miss] for miss in cache_level(addresses, sets, ways))}`"


@solver
def tallest_column_kept(q):
    sets, ways, _, columns, *_ = numbers(q.text)

    def all_hit(rows):
        addresses = [4 * (row * columns + c) for c in (0, 1) for row in range(rows)]
        return not any(cache_level(addresses, sets, ways)[rows:])

    return all_hit(q.answer) and not all_hit(q.answer + 1) and q.answer


@solver
def kinds_of_miss(q):
    _, *lines, _ = numbers(q.text)
    kinds = [0, 0, 0]
    for n, line in enumerate(lines):
        before = lines[:n][::-1]
        if line not in before:
            kinds[0] += 1
            continue
        since = set(before[: before.index(line)])
        if any(other % 4 == line % 4 for other in since):
            kinds[1 if len(since) >= 4 else 2] += 1
    return only(q, lambda option: numbers(option) == kinds)


@solver
def lines_in_blocks(q):
    records, _, _, width, _, *wanted, _ = numbers(q.text)
    return records // width * len({field * width // 16 for field in wanted})


@solver
def visits_to_break_even(q):
    records, fields, swept, _ = numbers(q.text)
    return next(n for n in count() if records * (fields - swept) / 16 + n == n * fields)


@solver
def best_split_of_fields(q):
    _, _, often, once = (set(span.split(", ")) for span in spans(q.text))
    [runs] = numbers(q.text)

    def fetched(option):
        arrays = [set(re.findall("[a-g]", span)) for span in spans(option)]
        return sum(len(x) * (runs * bool(x & often) + bool(x & once)) for x in arrays)

    return least(q, fetched)


@solver
def count_coherence_misses(q):
    writes = np.reshape(numbers(q.text)[1:], (-1, 3))
    writers = [[core for _, core, at in writes if at // 64 == line] for line in range(3)]
    return sum(a != b for cores in writers for a, b in pairwise(cores))


@solver
def rows_that_share(q):
    _, _, counters, _, start, pitch, _ = numbers(q.text)
    lines = [{(start + n * pitch + byte) // 64 for byte in range(8 * counters)} for n in range(6)]
    pairs = [each for n in range(5) if lines[n] & lines[n + 1] for each in (n, n + 1)]
    return only(q, lambda option: numbers(option) == pairs)


@solver
def tlb_misses_in_laps(q):
    rows, columns, _, _, laps, entries = numbers(q.text)
    pages = rows // max(1, 1024 // columns)
    return pages if pages <= entries else laps * pages


@solver
def two_loops_under_a_roof(q):
    peak, bandwidth, *loops = numbers(q.text)
    roof = Roofline(peak * 1e9, bandwidth * 1e9)
    return 1e3 * sum(roof.seconds(mb * 1e6 * x, mb * 1e6) for mb, x in np.reshape(loops, (2, 2)))


@solver
def best_use_of_a_day(q):
    rows = {line.split()[1]: numbers(line) for line in q.text.splitlines()[-4:]}
    return least(q, lambda x: sum(t / (g if x == name else 1) for name, (t, g) in rows.items()))


@solver
def fastest_despite_misses(q):
    hit, penalty = numbers(q.text)

    def time(option):
        accesses, hits = numbers(option)
        return accesses * (hits * hit + (100 - hits) * (hit + penalty))

    return least(q, time)


@solver
def misses_of_a_nest(q):
    _, _, rows, columns, *_ = numbers(q.text)
    if code(q).startswith("for i"):
        return rows * columns // 4 + columns // 4 * (rows if columns // 2 > 8 else 1)
    return rows * columns // (1 if rows > 8 else 4) + columns // 4


@solver
def after_an_illegal_swap(q):
    exec(code(q), names := {})
    return eval(spans(q.text)[1], names)


@solver
def the_legal_order(q):
    def result(order):
        g = np.arange(8**3).reshape(8, 8, 8) ** 2
        loops = "".join(f"{' ' * n}for {x} in range(2, 6):\n" for n, x in enumerate(order))
        exec(f"{loops}   {code(q)}", {"g": g})
        return g.tolist()

    right = result(spans(q.text)[0])
    return only(q, lambda option: result(option.strip("`")) == right)


@solver
def step_of_a_tiled_copy(q):
    i, j, _, rows, tile, _, columns, *_ = numbers(q.text)

    class Counting:
        steps = count()

        def __getitem__(self, _):
            return next(self.steps)

    tiled_transpose.py_func(Counting(), out := np.zeros((rows, columns), int), tile)
    return out[i, j]


@solver
def copies_to_a_scratchpad(q):
    tile, _, rows, depth, _, columns = numbers(q.text)
    steps = product(*(range(0, n, tile) for n in (rows, columns, depth)))
    held = [{("a", i, k), ("b", k, j), ("c", i, j)} for i, j, k in steps]
    return sum(len(new - old) for old, new in pairwise([set(), *held])) * tile * tile * 4 / 1024


@solver
def the_tile_that_must_stay(q):
    *loops, step = code(q).splitlines()
    inner = {line.split()[1]: numbers(line)[0] for line in loops[1:]}
    [name] = [x for x, *indices in re.findall(r"(.)\[(.), (.)\]", step) if {*indices} == {*inner}]
    return f"The tile of `{name}`: {np.prod(list(inner.values())) // 256} KiB"


@solver
def cycles_of_uneven_chains(q):
    latency, _, terms, step, *_ = numbers(q.text)
    s0, s1, s2 = (code(q).count(f"s{n} +=") * terms // step for n in range(3))
    return latency * max(s0 + 2, s1 + 2, s2 + 1)


@solver
def ones_that_survive(q):
    length, at, _, _, _, _, lanes, *_ = numbers(q.text)
    return length - 1 - len(range(at + lanes, length, lanes))


@solver
def limit_of_a_dot_product(q):
    accumulators, latency, units, loads = numbers(q.text)
    each_cycle = min(accumulators / latency, units, loads / 2)
    return only(q, lambda option: float(option) == pytest.approx(accumulators / each_cycle))


@solver
def megabytes_once_fused(q):
    passes = [set(re.findall(r"\b[w-z]\b", part)) for part in code(q).split("x.max()")]
    return numbers(q.text)[0] * sum(4 * len(arrays) - 2 * ("w" in arrays) for arrays in passes)


@solver
def the_loop_that_can_be_fused(q):
    def offsets(statement):
        return {x: eval(at, {"i": 0}) for x, at in re.findall(r"([at])\[(.*?)\]", statement)}

    first = offsets(spans(q.text)[0])
    return only(q, lambda option: all(by <= first[x] for x, by in offsets(option).items()))


@solver
def total_kept_in_bf16(q):
    start, *terms, _, _, _ = numbers(q.text)
    assert all(term % 4 != 2 for term in terms)  # the question gives no rule for a tie
    return start + sum(4 * round(term / 4) for term in terms)


@solver
def loads_of_a_whole_product(q):
    high, wide, lanes, rows, depth, _, columns = numbers(q.text)
    return rows * depth * columns / lanes * (1 / high + 1 / wide)


@solver
def best_tile_that_fits(q):
    [registers] = numbers(q.text)

    def cost(option):
        rows, vectors = numbers(option)
        return (rows + 1) * vectors >= registers, 1 / rows + 1 / vectors

    return least(q, cost)


@solver
def weight_at_an_offset(q):
    _, inputs, width, _, offset = numbers(q.text)
    return only(q, lambda option: place_of_weight(*numbers(option), inputs, width) == offset)


@solver
def sectors_of_a_tile(q):
    columns, itemsize, *_ = numbers(q.text)
    x = itemsize * np.arange(4 * columns).reshape(4, columns)
    return len({address // 32 for address in for_each_lane(spans(q.text)[2], x=x)})


@solver
def the_costliest_request(q):
    x = np.arange(2048) // 8
    return least(q, lambda option: -len(set(for_each_lane(option.strip("`"), x=x))))


@solver
def instructions_with_divergence(q):
    _, last, _, low, high, taken, other = numbers(q.text)
    sides = {(t // 32, low <= t < high) for t in range(last + 1)}
    return sum(taken if side else other for _, side in sides)


@solver
def wavefronts_of_a_patch(q):
    s = np.arange(8 * numbers(q.text)[0]).reshape(8, -1)
    return wavefronts(for_each_lane(spans(q.text)[2], s=s))


@solver
def same_bank_when_swizzled(q):
    def bank(text):
        row, column = numbers(text)[-2:]
        return eval(spans(q.text)[2], {"row": row, "column": column}) % 32

    return only(q, lambda option: bank(option) == bank(q.text))


@solver
def loads_with_oblong_tiles(q):
    n, _, itemsize, high, wide = numbers(q.text)
    return (n // high) * (n // wide) * (high * n + n * wide) * itemsize / 2**20


@solver
def registers_with_fewest_warps(q):
    tiles, rows, columns, others = numbers(q.text)
    needs = [tiles * rows * columns / (32 * warps) + others for warps in (1, 2, 4, 8)]
    return max(n for n in needs if n <= 255)


@solver
def highest_occupancy(q):
    def idle(option):
        warps, registers, kib = numbers(option)
        return 32 - warps * resident_programs(T4, registers, kib << 10, warps)

    return least(q, idle)


@solver
def start_of_a_turn(q):
    warps, _, _, _, work, wait, _, warp, turn = numbers(q.text)
    return warp * work + (turn - 1) * max(work + wait, warps * work)


@solver
def total_after_a_race(q):
    plain = code(q).replace("tl.load(total)", "total").replace("tl.store(total, ", "total = (")
    exec(plain, names := {"total": numbers(q.text)[0]})
    return names["total"]


@solver
def cost_in_three_memories(q):
    words = set(for_each_lane(spans(q.text)[1], table=range(1024)))
    costs = [len(words), wavefronts(words), len({word // 8 for word in words})]
    return only(q, lambda option: numbers(option) == costs)


@solver
def accesses_for_the_scales(q):
    scale_of = np.arange(8 * 512).reshape(8, 512) // numbers(q.text)[1]
    return len(set(for_each_lane(spans(q.text)[2], w=scale_of)))


@solver
def kernels_compiled(q):
    _, signature, _, *launches = code(q).splitlines()
    fixed = ["constexpr" in argument for argument in signature.split(", ")[1:]]
    return len({tuple(np.compress(fixed, numbers(launch)[1:])) for launch in launches})


def _rotated(head, row):
    turned = (np.array(head[:2]) + 1j * np.array(head[2:])) * (row[:2] + 1j * np.array(row[2:]))
    return [*turned.real, *turned.imag]


def _in_blocks(record, field, fields, width):
    return 4 * np.ravel_multi_index((record // width, field, record % width), (99, fields, width))


def _moved(program, down, across, n, tile):
    at = program[0] * tile + down, program[1] * tile + across
    return np.ravel_multi_index(at, (n, n)), np.ravel_multi_index(at, (n, n), order="F")


MEANT = {  # what the code in each question about a bug is meant to compute
    "fix_the_stopwatch": lambda ms, n, size: round(n * size / np.median(ms[1:]).item(), 1),
    "expose_the_line_count": lambda first, n, size: len(
        {byte // 64 for byte in range(first * size, (first + n) * size)}
    ),
    "fix_the_fields": lambda at, size, ways: (
        at // (size // ways),
        *divmod(at % (size // ways), 64),
    ),
    "fix_the_blocks": _in_blocks,
    "fix_the_translation": lambda at, table, size: at + size * (table[at // size] - at // size),
    "fix_the_window": lambda values, size: np.convolve(values, [1] * size, "valid").tolist(),
    "expose_the_ragged_edge": lambda rows, columns, tile: rows * columns,
    "fix_the_unrolling": sum,
    "fix_the_centring": lambda x: (x - np.mean(x, axis=1, keepdims=True)).tolist(),
    "fix_the_micro_kernel": lambda a, b, n: list(
        (np.reshape(a, (2, n)) @ np.reshape(b, (n, 2))).flat
    ),
    "fix_the_launch": lambda x, n, stride, tile: x[::stride],
    "fix_the_transpose": _moved,
    "fix_the_rotation": _rotated,
}


def find_the_bug(q):
    lines = [re.sub(r"^ ?\d+  ", "", line) for line in code(q).splitlines()]

    def run(lines, call):
        exec("\n".join(lines), names := {})
        try:
            return eval(call, names)
        except IndexError:
            return IndexError

    def meant(call):
        return eval(call, {call.split("(")[0]: MEANT[q.name]})

    if q.name.startswith("expose"):
        return only(q, lambda option: run(lines, option.strip("`")) != meant(option.strip("`")))
    call, gives, should_give = spans(q.text)[-3:]
    assert eval(gives) == run(lines, call) != meant(call) == eval(should_give)

    def fixes(option):
        at, [new] = numbers(option)[0] - 1, spans(option)
        new = re.match(" *", lines[at])[0] + new
        return run([*lines[:at], new, *lines[at + 1 :]], call) == meant(call)

    return only(q, fixes)


@pytest.mark.parametrize("name", GENERATORS)
def test_the_text_alone_gives_the_answer(name):
    for question in draws(name):
        solved = (find_the_bug if name in MEANT else SOLVERS[name])(question)
        assert solved == (question.answer if question.options else pytest.approx(question.answer))
        assert len(question.slips) >= 2


@pytest.mark.parametrize("name", [name for name in GENERATORS if draws(name)[0].options])
def test_the_answer_has_no_usual_rank_by_length_or_by_its_numbers(name):
    for key in (len, numbers):
        passes = Counter()
        for question in draws(name):
            for rank, value in enumerate(keys := sorted(map(key, question.options))):
                passes[rank] += (value == key(question.answer)) / keys.count(value)
        assert max(passes.values()) <= 0.5 * len(draws(name)), key


def test_drawing_needs_no_compiler():
    program = (
        "import random, sys; from kestrel.course.quiz.bank import generators_of\n"
        "[each(random.Random(0)) for day in range(1, 16) for each in generators_of(day)]\n"
        "print({'numba', 'torch', 'triton'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


@pytest.mark.parametrize("ask", [which_change, which_input])
@pytest.mark.parametrize(
    ("right", "wrong", "message"), [("n + n", "2 * n", "harmless"), ("n", "m", "exactly once")]
)
def test_a_mutation_that_is_harmless_or_ambiguous_is_refused(ask, right, wrong, message):
    mutations = [Mutation(right, wrong, "Why.")] * 8 + [Mutation("f(n)", "f(n=0)", "Why.")] * 2
    part = Part("Double it.", "def f(n):\n    return n + n", mutations, lambda dice: "f(3)")
    with pytest.raises(ValueError, match=message):
        ask(Random(0), "harmless", part)


def test_a_line_with_only_one_wrong_form_is_refused():
    mutations = [Mutation("n + n", wrong, "Why.") for wrong in ("n", "n * n", "n + 1")]
    mutations.append(Mutation("f(n)", "f(n=0)", "Why."))
    part = Part("Double it.", "def f(n):\n    return n + n", mutations, lambda dice: "f(3)")
    with pytest.raises(ValueError, match="each needs two"):
        which_change(Random(0), "lonely", part)


def test_the_answer_is_seldom_a_given_number_or_the_largest_tile_that_fits():
    given = [float(q.answer) in numbers(q.text) for q in draws("limit_of_a_dot_product")]
    largest = []
    for q in draws("best_tile_that_fits"):
        tiles = [(r, v) for r, v in map(numbers, q.options) if (r + 1) * v < numbers(q.text)[0]]
        largest.append(np.prod(numbers(q.answer)) == max(map(np.prod, tiles)))
    assert 0 < np.mean(given) < 0.35 and 0 < np.mean(largest) < 0.35


def test_the_number_of_warps_does_not_show_the_highest_occupancy():
    drawn = draws("highest_occupancy")
    assert all(sorted(numbers(x)[0] for x in q.options) == [4, 4, 8, 8] for q in drawn)
    assert 0.3 < np.mean([numbers(q.answer)[0] == 8 for q in drawn]) < 0.7
