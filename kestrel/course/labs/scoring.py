"""Project 3's bench: check kernels that score a text, and count the busiest multiprocessor."""

import heapq
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from kestrel.course.labs.gpu_lab import report, trace
from kestrel.lessons.gpu.cards import T4
from kestrel.lessons.gpu.occupancy import occupancy
from kestrel.lessons.gpu.sectors import SECTOR, Trace, sectors

VOCABULARY, WIDTH = 3072, 576  # a sixteenth of the model's table, so that a trace can hold it
MULTIPROCESSORS = 40  # of a T4
SCRATCH = 512  # floats for each token: too few for its row of scores
TOLERANCE = 0.001


class Launch(NamedTuple):
    """A kernel, its grid, and its arguments by name, such as tile sizes and `num_warps`.

    By position, it is given: hidden, table, targets, scratch, out, tokens, vocabulary, width.
    """

    kernel: Any
    grid: tuple[int, ...]
    constants: dict[str, Any]


Plan = Callable[[int, int, int], Sequence[Launch]]  # from the tokens, the vocabulary and the width


def run(
    plan: Plan, tokens: int, vocabulary: int = VOCABULARY, width: int = WIDTH, seed: int = 0
) -> list[Trace]:
    """Trace each launch in turn. A wrong answer, or a race between programs, is a ValueError."""
    arguments = hidden, table, targets, _, out, *_ = _arguments(tokens, vocabulary, width, seed)
    right = (hidden.double() @ table.double().T).log_softmax(1)[torch.arange(tokens), targets]
    traces = []
    for kernel, grid, constants in plan(tokens, vocabulary, width):
        traces.append(trace(kernel, grid, *arguments, **constants))
        _refuse_races(traces[-1])
        if _stored_to(traces[-1]) & set(kernel.arg_names[:3]):
            raise ValueError("A kernel may store only to `scratch` and `out`.")
    if wrong := (~((out - right).abs() <= TOLERANCE)).nonzero().flatten().tolist():
        token = wrong[0]
        raise ValueError(f"Token {token} got {out[token]:.3f}, and should get {right[token]:.3f}.")
    return traces


def busiest(launch: Trace) -> int:
    """The most bytes, in whole sectors, that one multiprocessor moves. No cache is simulated.

    Each program in turn goes to the multiprocessor that has moved least so far.
    """
    programs: Counter[tuple[int, ...]] = Counter()
    for access in launch:
        programs[access.program] += SECTOR * sectors(access.indices, access.itemsize)
    moved = [0] * MULTIPROCESSORS
    for program in sorted(programs, key=lambda place: place[::-1]):  # the first axis moves fastest
        heapq.heapreplace(moved, moved[0] + programs[program])
    return max(moved)


def score(
    plan: Plan, tokens: int, vocabulary: int = VOCABULARY, width: int = WIDTH, seed: int = 0
) -> int:
    """The KiB of `busiest`, summed over the launches. Each must fit on a T4 with no spills."""
    traces = run(plan, tokens, vocabulary, width, seed)
    arguments = _arguments(tokens, vocabulary, width, seed)
    for kernel, _, constants in plan(tokens, vocabulary, width):
        needs, name = report(kernel, T4, *arguments, **constants), kernel.fn.__name__
        if needs.spilled_bytes:
            raise ValueError(f"On a T4, {name} spills {needs.spilled_bytes} bytes a thread.")
        if not occupancy(T4, needs.registers, needs.shared_bytes, needs.warps):
            raise ValueError(f"A T4 has no room for one program of {name}: {needs}.")
        if re.search(r"\b(?:atom|red)\.[\w.]*global", needs.ptx):
            raise ValueError(f"{name} uses atomics, which a trace cannot count.")
    return round(sum(map(busiest, traces)) / 1024)


def _arguments(tokens: int, vocabulary: int, width: int, seed: int) -> tuple[Any, ...]:
    """Scores pass 100 in both directions. Targets include the first and the last column."""
    random = np.random.default_rng(seed)
    hidden = random.normal(0, width**-0.5, (tokens, width))
    hidden[1::2] *= 50  # the other tokens have flat rows, in which every column counts
    table = random.normal(0, 1, (vocabulary, width))
    targets = random.integers(vocabulary, size=tokens)
    targets[0], targets[-1] = 0, vocabulary - 1
    inputs = torch.tensor(hidden).half(), torch.tensor(table).half(), torch.tensor(targets)
    outputs = torch.zeros(tokens * SCRATCH), torch.zeros(tokens)
    return *inputs, *outputs, tokens, vocabulary, width


def _stored_to(launch: Trace) -> set[str]:
    return {access.array for access in launch.stores}


def _refuse_races(launch: Trace) -> None:
    """The interpreter runs programs one after another, but a card runs them in any order."""
    owners = {(x.array, i): x.program for x in launch.stores for i in x.indices.tolist()}
    written = _stored_to(launch)
    for access in (x for x in launch if x.array in written):
        for index in access.indices.tolist():
            if owners.get((access.array, index), access.program) != access.program:
                raise ValueError(
                    f"One program stores element {index} of {access.array}, and another uses it "
                    "in the same launch. Use a second launch."
                )
