"""Count how often a line must move from one core's cache to another's (day 5)."""

from collections.abc import Iterable, Iterator, Sequence

from kestrel.lessons.locality.lines import LINE


def hand_overs(writes: Iterable[tuple[int, int]], line: int = LINE) -> int:
    """`writes` are (core, address) in order of time. A core must own a line to write to it."""
    owners: dict[int, int] = {}
    count = 0
    for core, address in writes:
        count += owners.get(address // line, core) != core
        owners[address // line] = core
    return count


def taking_turns(addresses: Sequence[int], writes: int) -> Iterator[tuple[int, int]]:
    """Core c writes to addresses[c], `writes` times. Strict turns are the worst case."""
    for _ in range(writes):
        yield from enumerate(addresses)
