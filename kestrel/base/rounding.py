"""Round up, as whoever counts lines, tiles or blocks has to (day 1)."""


def cdiv(a: int, b: int) -> int:
    """Ceiling division: how many pieces of size `b` it takes to cover `a`."""
    return (a + b - 1) // b


def round_up(value: int, unit: int) -> int:
    """The least multiple of `unit` that is at least `value`."""
    return (value + unit - 1) // unit * unit


def is_whole(number: float) -> bool:
    """Whether a float stands for one whole number. A very large one stands for several."""
    return number.is_integer() and abs(number) <= 2**53
