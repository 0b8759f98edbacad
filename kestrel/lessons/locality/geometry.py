"""The shape of a simulated cache, and the fixed shapes that the book counts with (day 3)."""

from dataclasses import dataclass
from numbers import Integral

from kestrel.lessons.locality.lines import LINE

MAX_LINES = 1 << 26


@dataclass(frozen=True)
class Level:
    """`size` bytes, in sets of `ways` lines. Line number n can go only in set n % sets."""

    name: str
    size: int
    ways: int
    line: int = LINE

    def __post_init__(self) -> None:
        if not all(isinstance(n, Integral) and n > 0 for n in (self.size, self.ways, self.line)):
            raise ValueError(f"{self}: size, ways and line must be whole numbers above 0.")
        if self.line & (self.line - 1):
            raise ValueError(f"{self}: a line's size must be a power of two, such as 64.")
        if self.size % (one_set := self.ways * self.line):
            raise ValueError(f"{self}: size must be a multiple of ways x line, {one_set} bytes.")
        if self.lines > MAX_LINES:
            raise ValueError(f"{self}: at most {MAX_LINES:,} lines can be simulated.")

    @property
    def lines(self) -> int:
        """How many lines it holds."""
        return self.size // self.line

    @property
    def sets(self) -> int:
        """How many sets it has."""
        return self.lines // self.ways


def tlb_of(entries: int = 64, page: int = 4096, ways: int = 4) -> Level:
    """A TLB is a cache whose lines are pages. Its `size` is the memory that it covers (day 5)."""
    return Level("TLB", entries * page, ways, page)


L1 = Level("L1", 32 << 10, ways=8)
L2 = Level("L2", 1 << 20, ways=16)
LEVELS = (L1, L2)
TLB = tlb_of()
