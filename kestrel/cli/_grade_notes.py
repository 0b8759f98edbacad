"""What `kestrel grade` tells the instructor: what counts, what to look at, and what is missing."""

from collections import Counter
from collections.abc import Sequence

from typer import Exit

from kestrel.cli.shell import notes
from kestrel.course.grading.chapters import texts_in
from kestrel.course.grading.classwork import Classwork
from kestrel.course.grading.gradebook import WHY_NO_TOTAL, Entry
from kestrel.course.grading.notices import by_reason, days_text
from kestrel.course.grading.students import Student


def tell_what_counts(classwork: Classwork, has_totals: bool, is_told: bool) -> None:
    if has_totals and classwork.unclear_days:
        unclear = days_text(classwork.unclear_days)
        raise ValueError(f"Only some students handed in {unclear}. Say what was set with --days.")
    if has_totals and not is_told and classwork.days:
        notes.print(f"The totals are for {days_text(classwork.days)}. To change that, use --days.")
        classwork.note_strays()
    if classwork.left_out:
        notes.print(f"Left out, since no notebook has them: {', '.join(classwork.left_out)}.")
    if not texts_in(classwork.rules.chapters):
        notes.print("Every experiment will run, which is slow. See --chapters.")


def tell_what_is_optional(names: Sequence[str]) -> None:
    if names:
        notes.print(f'Under "Going further", and so worth no points: {", ".join(names)}.')
        notes.print("To count them, use --further.")


def tell_of_files(students: Sequence[Student]) -> None:
    for student in students:
        for notice in by_reason(student.notices):
            say(f"{notice.file}: {notice.text}")
        if not student.files:
            say(f"{student.person.label} handed in nothing.")


def tell_of_gaps(entries: Sequence[Entry], has_totals: bool, has_roster: bool) -> None:
    """Say why each missing number is missing. End with status 1 if the grader left any undone."""
    for each in entries if has_totals else []:
        who = each.student.person.label
        if each.total is None and each.student.files:
            say(f"No total for {who}. {WHY_NO_TOTAL[each.status]} See --adjust.")
        elif has_roster and not each.student.is_listed:
            say(f"{who} is not on the roster, and so is in no import.")
    causes = [
        (name, feedback)
        for each in entries
        if each.total is None or not has_totals
        for _, marks in each.student.marks
        for name, (result, feedback) in marks.items()
        if result == "not graded"
    ]
    for (name, feedback), count in Counter(causes).items():
        say(f"Not graded, {count} of {name or 'a paper'}: {feedback}", "red")
    if causes or any(each.status == "how late?" for each in entries):
        raise Exit(1)


def say(text: str, style: str | None = None) -> None:
    """A student's text must not steer the terminal."""
    notes.print("".join(letter if letter.isprintable() else " " for letter in text), style=style)
