"""What an instructor or a student should know about a file."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

MOST_NAMED = 5  # files of one student, for one reason


@dataclass(frozen=True)
class Notice:
    student: str
    file: str
    text: str
    is_private: bool = False  # it names another student


def by_reason(notices: Iterable[Notice]) -> list[Notice]:
    """One for each student and reason, however many files it is about."""
    files = defaultdict(list)
    for each in notices:
        files[replace(each, file="")].append(each.file)
    joined = []
    for notice, names in files.items():
        more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
        joined.append(replace(notice, file=", ".join(map(repr, names[:MOST_NAMED])) + more))
    return joined


def days_text(days: Collection[int]) -> str:
    return f"day{'s' * (len(days) > 1)} {', '.join(map(str, sorted(days)))}"
