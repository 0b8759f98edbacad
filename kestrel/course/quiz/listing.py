"""Put a draw's values into a question's text, with no words that would need translating."""

from collections.abc import Iterable


def listed(items: Iterable[object]) -> str:
    """The items, with commas between them."""
    return ", ".join(map(str, items))


def table_rows(rows: Iterable[Iterable[object]]) -> str:
    """The body of a Markdown table."""
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def shifted(index: str, by: int) -> str:
    """An index as a programmer writes it: `i`, `i + 1` or `i - 2`."""
    return f"{index} {'+' if by > 0 else '-'} {abs(by)}" if by else index
