"""How large a schema may be before llguidance takes minutes, or overflows its stack (day 23)."""

from collections.abc import Mapping
from dataclasses import dataclass

MAX_PARTS = 10_000  # subschemas, required names and enum values, in all of a request's schemas
MAX_CONSTRAINTS = 500  # different subschemas with a pattern, a format, a bound or the like
MAX_PROPERTIES = 1_000  # of one object
MAX_NESTING = 48  # of subschemas that are written inside each other
MAX_DEPTH = 200  # the same, through every `$ref`
MAX_MULTIPLE = 4_096  # the digits of a `multipleOf`, read as a whole number
MAX_GRAMMAR = 2_000_000  # characters

Links = Mapping[str, Mapping[str, int]]  # for each definition: those it refers to, and how far in


class SchemaError(ValueError):
    """A schema that Kestrel cannot hold a reply to. The fault is the caller's."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"That JSON schema cannot be enforced: {reason.rstrip('.')}.")


def require_at_most(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise SchemaError(f"the limit is {limit:,} {what}")


@dataclass
class Budget:
    limit: int
    what: str
    spent: int = 0

    def spend(self, amount: int = 1) -> None:
        self.spent += amount
        require_at_most(self.spent, self.limit, self.what)


def require_shallow(links: Links, root: str) -> None:
    """Definitions that refer to each other in a circle count as one chain through them all.

    Those circles are the strongly connected components, which Tarjan's algorithm finds.
    """
    stack: list[str] = []
    place: dict[str, int] = {}  # on the stack
    deepest: dict[str, int] = {}  # from each definition whose circle is known

    def visit(name: str, depth: int) -> int:
        require_at_most(depth, MAX_DEPTH, "levels of depth, through every $ref")
        earliest = place[name] = len(stack)
        stack.append(name)
        for other, levels in links[name].items():
            if other not in deepest:
                found = place[other] if other in place else visit(other, depth + levels)
                earliest = min(earliest, found)
        if earliest == place[name]:
            circle, stack[earliest:] = stack[earliest:], []
            inside = sum(max(links[each].values(), default=0) for each in circle)
            below = max((deepest.get(x, 0) for each in circle for x in links[each]), default=0)
            require_at_most(inside + below, MAX_DEPTH, "levels of depth, through every $ref")
            deepest.update(dict.fromkeys(circle, inside + below))
        return earliest

    visit(root, 0)
