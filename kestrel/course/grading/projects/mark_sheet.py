"""The sheet on which an instructor gives a project's other marks: a row for each student."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from kestrel.course.grading.adjust import COMMENT, TOTAL, Adjustment
from kestrel.course.grading.gradebook import plain
from kestrel.course.grading.projects.measuring import Measurement
from kestrel.course.grading.projects.rubrics import Rubric
from kestrel.course.grading.roster import is_summary
from kestrel.course.grading.students import Student
from kestrel.course.grading.tables import Row, first, key, read_number, read_table

FORMAT = 1
BENCH_MARK = "bench mark"  # as it was written, so that a change to the measured row shows


def heading_of(name: str, rubric: Rubric) -> str:
    return f"{name} (out of {rubric.rows[name]})"


def sheet_rows(
    rubric: Rubric, students: Sequence[Student], measured: Mapping[Student, Measurement]
) -> Iterator[list[object]]:
    headings = [heading_of(name, rubric) for name in rubric.rows]
    yield ["student", "id", *headings, "comment", BENCH_MARK, "bench said", "file", "format"]
    for student in students:
        found, person = measured.get(student), student.person
        mark = plain(found.marks(rubric)) if found else ""
        said = " ".join(f"{found.result}: {found.feedback}".split())[:300] if found else ""
        marks = [mark if name == rubric.measured else "" for name in rubric.rows]
        files = ", ".join(each.notebook for each in student.work)
        yield [person.name, person.tag, *marks, "", mark, said, files, FORMAT]


def read_sheet(
    path: Path, rubric: Rubric, students: Sequence[Student], encoding: str | None
) -> dict[Student, Adjustment]:
    """What was typed into it, for each student who has a row. An empty cell gives no mark."""
    columns = {name: key(heading_of(name, rubric)) for name in rubric.rows}
    header, rows = read_table(path, list(columns.values()), encoding)
    keys = list(map(key, header))
    for heading in "student", *(heading_of(name, rubric) for name in rubric.rows), BENCH_MARK:
        if keys.count(key(heading)) != 1:
            raise ValueError(f"{path} needs one column called {heading!r}.")
    if sum(each in COMMENT for each in keys) != 1:
        raise ValueError(f"{path} needs one column called 'comment'.")
    found: dict[Student, Adjustment] = {}
    for row in rows:
        try:
            fitting = _fitting(row, students)
            if not fitting and is_summary(row):
                continue
            given = _typed(row, rubric, columns)
            if len(fitting) == 1:
                earlier = found.setdefault(fitting[0], given)
                if earlier == Adjustment():
                    found[fitting[0]] = given
                elif given not in (earlier, Adjustment()):
                    raise ValueError("the marks are not those in the student's other row")
            elif given != Adjustment():
                who = " or ".join(each.person.label for each in fitting)
                raise ValueError(f"it could be {who}" if who else "the class has no such student")
        except ValueError as error:
            who = first(row, "student", "id")
            raise ValueError(f"In {path}, in the row of {who!r}, {error}.") from None
    return found


def _fitting(row: Row, students: Sequence[Student]) -> list[Student]:
    """A spreadsheet may drop an id's first zeros or a name's accents, so either is enough."""
    name, tag = row["student"], row.get("id", "").lstrip("0").casefold()
    by_name = [each for each in students if each.person.name == name]
    by_name = by_name or [each for each in students if name and each.person.is_called(name)]
    by_tag = [each for each in students if tag and each.person.tag.lstrip("0").casefold() == tag]
    return [each for each in by_name if each in by_tag] or [*by_name, *by_tag]


def _typed(row: Row, rubric: Rubric, columns: Mapping[str, str]) -> Adjustment:
    if (read_number(row.get("format", "")) or FORMAT) != FORMAT:
        raise ValueError("the format is that of a newer version of Kestrel")
    given = Adjustment()
    for name, most in rubric.rows.items():
        if not (text := row[columns[name]]):
            continue
        if (marks := read_number(text)) is None or marks > most:
            raise ValueError(f"the marks for {name!r} must be from 0 to {most}, not {text!r}")
        if name != rubric.measured or marks != read_number(row[BENCH_MARK]):
            given.points[name] = marks
    if comment := first(row, *COMMENT):
        given.comments[TOTAL] = comment
    return given
