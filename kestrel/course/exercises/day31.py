"""More than one device."""

from typing import Any

import numpy as np
from numpy import ndarray

from kestrel.course.checking.exercise import Exercise, Wrong, attempt, brief, number
from kestrel.course.figures.day31 import shares


def mlp_share(
    x: ndarray, gate: ndarray, up: ndarray, down: ndarray, rank: int, size: int
) -> ndarray:
    mine = np.array_split(np.arange(len(gate)), size)[rank]
    g = x @ gate[mine].T
    return (g / (1 + np.exp(-g)) * (x @ up[mine].T)) @ down[:, mine].T


def _terms(function: Any, arrays: list[ndarray], size: int) -> list[ndarray]:
    terms = [attempt(function, *(a.copy() for a in arrays), rank, size) for rank in range(size)]
    for term in terms:
        if np.shape(term) != arrays[0].shape:
            raise Wrong(
                f"For x of shape {arrays[0].shape} it gave {brief(term)}. A term has the shape of "
                "the whole answer: cut `down` by its inputs, which are its second axis."
            )
    return terms


def _largest_operand(function: Any, units: int, size: int) -> int:
    """The most weights that any rank puts into one arithmetic operation."""
    sizes = [0]

    def unwrapped(operands: Any) -> list[Any]:
        sizes.extend(x.size for x in operands if isinstance(x, Weights))
        return [x.view(ndarray) if isinstance(x, Weights) else x for x in operands]

    class Weights(ndarray):
        def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **named: Any) -> Any:
            if "out" in named:
                named["out"] = tuple(unwrapped(named["out"]))
            return getattr(ufunc, method)(*unwrapped(inputs), **named)

        def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
            if function in (np.dot, np.einsum, np.inner, np.tensordot):
                return function(*unwrapped(args), **kwargs)
            return super().__array_function__(function, types, args, kwargs)

    _terms(function, [np.ones((1, units)), *[np.eye(units).view(Weights)] * 3], size)
    return max(sizes)


def _check_share(function: Any) -> Any:
    random = np.random.default_rng(0)
    cases = [(2, 1, 2, 4), (2, 2, 2, 4), (6, 3, 1, 5), (3, 2, 2, 4), (11, 4, 3, 7)]
    for units, size, tokens, hidden in cases:
        shapes = (tokens, hidden), (units, hidden), (units, hidden), (hidden, units)
        x, gate, up, down = arrays = [random.normal(size=shape) for shape in shapes]
        if not np.allclose(sum(_terms(function, arrays, size)), mlp_share(x, gate, up, down, 0, 1)):
            cause = "Do `gate`, `up` and `down` all use the same units, and is each used once?"
            cause = "Does some rank take the units left over?" if units % size else cause
            cause = "With one rank it is the plain MLP: check the formula." if size == 1 else cause
            raise Wrong(f"With {units} units and size {size}, the terms' sum is wrong. {cause}")
    # With the identity as `down`, output j is unit j, so a term shows whose work it is.
    ones, identity = np.ones((1, 11)), np.eye(11)
    used = [list(t[0] != 0) for t in _terms(function, [ones, identity, identity, identity], 3)]
    if (most := max(map(sum, used))) > 5:
        raise Wrong(f"One of 3 ranks computed {most} of 11 units. Share the work.", shares(used))
    if _largest_operand(function, 11, 3) > 5 * 11:
        raise Wrong("A rank computes with a whole matrix. Cut the weights first, then multiply.")
    return "The terms add up to the whole MLP, and the units are shared out.", shares(used)


EXERCISES = [
    Exercise(
        name="mlp_share",
        solution=mlp_share,
        check=_check_share,
        hints=(
            "`np.array_split(np.arange(len(gate)), size)[rank]` gives this rank's units.",
            "The units are the first axis of `gate` and `up`, and the second axis of `down`.",
        ),
    ),
    Exercise(
        name="bytes_sent_per_token",
        solution=36_700_160,
        check=number(
            36_700_160,
            {
                18_350_080: "A layer has two sums, and each number is four bytes.",
                5_242_880: "That is one copy of each term. How many others must get it?",
                41_943_040: "A rank sends nothing to itself.",
                9_175_040: "That is the count of numbers, or what a ring would send.",
            },
            "Count the sums, the bytes in one term, and the ranks that it goes to.",
            within=0.01,
        ),
        hints=("A term is one float32 for each of the 8,192 places in the residual stream.",),
        explanation="160 sums, of 32,768 bytes each, to 7 others. Each device reads 17.5 GB of "
        "weights for that token, which is nearly 500 times as much.",
    ),
    Exercise(
        name="break_even_microseconds",
        solution=62.5,
        check=number(
            62.5,
            {
                125: "Two devices save half of the reading time, and a layer has two sums.",
                4000: "That is the whole saving. How many hops share it?",
                0.0625: "That is in milliseconds.",
            },
            "Set the reading time that is saved equal to the time spent in hops.",
            within=0.02,
        ),
        hints=("One device takes 8 ms to read the weights. With two, a sum is one hop.",),
        explanation="Two devices save 4 ms, and pay for 64 hops.",
    ),
]
