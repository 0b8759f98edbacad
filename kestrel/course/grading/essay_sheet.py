"""The class's essays, as a sheet for the marker. With its points filled in, `--adjust` reads it."""

from collections.abc import Sequence
from pathlib import Path

from kestrel.course.grading.essays import TO_READ
from kestrel.course.grading.gradebook import Entry, plain
from kestrel.course.grading.outputs import write_table

COLUMNS = "student", "id", "exercise", "points", "comment", *TO_READ


def write_essays(path: Path, entries: Sequence[Entry]) -> None:
    """One question's essays come together. If there are none, there is no file."""
    rows = []
    for each in entries:
        person, by_hand = each.student.person, each.by_hand
        for essay in each.student.essays:
            if essay.name in each.weights:
                given = plain(by_hand.points.get(essay.name)), by_hand.comments.get(essay.name, "")
                rows.append(
                    (person.name, person.tag, essay.name, *given, essay.question, essay.text)
                )
    if rows:
        write_table(path, [COLUMNS, *sorted(rows, key=lambda row: row[2])])
