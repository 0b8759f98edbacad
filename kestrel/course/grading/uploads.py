"""A file for each student, in the zip that Canvas or Moodle hands out after one upload."""

import io
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from zipfile import ZIP_DEFLATED, ZipFile

from kestrel.course.grading.outputs import write_file
from kestrel.course.grading.roster import Roster
from kestrel.course.grading.students import Student

# The file by its name, and then what to send in its place under a name with another ending.
Forms = Mapping[str, bytes]


def write_uploads(
    out: Path, what: str, files: Mapping[Student, Forms], roster: Roster
) -> list[Student]:
    """Return the students who are in no zip."""
    canvas = {each: _for_canvas(each, forms) for each, forms in files.items()}
    moodle = {each: _for_moodle(each, forms, roster) for each, forms in files.items()}
    for system, found in ("canvas", canvas), ("moodle", moodle):
        if members := dict(filter(None, found.values())):
            write_file(out / f"{system}-{what}.zip", _zipped(members))
    return [each for each in files if not canvas[each] and not moodle[each]]


def _for_canvas(student: Student, forms: Forms) -> tuple[str, bytes] | None:
    """Canvas takes only the name of a file that was handed in, and shows ours by that name."""
    name, content = next(iter(forms.items()))
    theirs = [x.file.parts[len(x.export)] for x in student.files if x.system == "Canvas"]
    theirs = [each for each in theirs if not re.search(r"_\d+_(text|link)\.html$", each)]
    by_ending = {PurePosixPath(name).suffix: content, **forms, ".zip": _zipped({name: content})}
    for ending, form in by_ending.items():
        if fitting := [each for each in theirs if each.lower().endswith(ending)]:
            return fitting[0], form
    return None


def _for_moodle(student: Student, forms: Forms, roster: Roster) -> tuple[str, bytes] | None:
    """Moodle splits the name at its underscores, and finds the student by the second part."""
    ids = [each.id for each in student.files if each.system == "Moodle" and each.id]
    if roster.system == "Moodle":
        ids = [student.person.id] if student.is_listed else []
    if not ids:
        return None
    name, content = next(iter(forms.items()))
    who = re.sub(r"[\W_]+", " ", student.person.name).strip() or "student"
    return f"{who}_{ids[0]}_assignsubmission_file_{name}", content


def _zipped(members: Mapping[str, bytes]) -> bytes:
    with ZipFile(content := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()
