"""The totals as Canvas, Moodle or Blackboard imports them. The roster says which, and to whom."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from kestrel.course.grading import wording
from kestrel.course.grading.adjust import TOTAL
from kestrel.course.grading.gradebook import Entry, plain
from kestrel.course.grading.roster import Roster
from kestrel.course.grading.tables import key, read_number
from kestrel.course.language.speaking import in_every_language, translate

Table = list[list[str]]
NEW_TITLE = "Kestrel"
CANVAS = "ID", "SIS User ID", "SIS Login ID", "Integration ID", "Root Account", "Section"
MOODLE = "Identifier", "Full name", "Grade", "Maximum Grade", "Last modified (grade)"
ASSIGNMENT = {  # the heading of one that exists
    "Canvas": re.compile(r"(?P<title>.+?) ?[(（]\d+[)）]"),
    "Blackboard": re.compile(
        r"(?P<title>.+) \[Total Pts: (?P<points>[\d.,]+) ?(?P<kind>.*)\].*", re.I
    ),
}
OURS = "Marked by Kestrel"  # what comes before it in a comment is the instructor's own


@dataclass(frozen=True)
class Column:
    """Where the totals go."""

    heading: str
    most: float | None  # None for a new assignment, which is out of the exercises' own points


def column_for(roster: Roster, title: str | None) -> Column | None:
    """None if the roster is no system's. ValueError if the column or its points are not clear."""
    if roster.system == "Moodle":
        texts = {each.row.get("maximum grade", "") for each in roster.people}
        if len(numbers := set(map(read_number, texts))) > 1 or not (most := numbers.pop()):
            given = " and ".join(map(repr, sorted(texts)))
            raise ValueError(
                f"The worksheet's Maximum Grade must be one number, not {given}. "
                "In Moodle, set the assignment's grade to points, and download it again."
            )
        return Column("Grade", most)
    if not (pattern := ASSIGNMENT.get(roster.system)):
        return None
    existing = list(filter(None, map(pattern.fullmatch, roster.header)))
    if roster.system == "Canvas" and not (title and existing):
        return Column(title or NEW_TITLE, None)
    same = [x for x in existing if key(title or "") in (key(x["title"]), key(x[0]))]
    if len(same) != 1:
        choices = ", ".join(repr(x[0] if same else x["title"]) for x in same or existing)
        raise ValueError(
            f"--title must name one of the roster's assignments. It has: {choices or 'none'}. "
            f"For a new one, make it in {roster.system} first, and export the roster again."
        )
    [found] = same
    if roster.system == "Canvas":
        return Column(found[0], _points(found[0], roster.points_possible.get(key(found[0]), "")))
    if found["kind"].lower() not in ("score", "") or not (
        most := _points(found[0], found["points"])
    ):
        raise ValueError(f"The column {found[0]!r} takes no score. In Blackboard, make it a score.")
    return Column(found[0], most)


def _points(heading: str, text: str) -> float | None:
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text) or (points := read_number(text)) is None:
        raise ValueError(
            f"The points possible of {heading!r} are {text!r}, which is not clear. "
            "In the roster, write them such as 1000 or 12.5."
        )
    return points or None


def import_table(roster: Roster, column: Column, entries: Sequence[Entry]) -> Table:
    """A student with no total is left out, so that the system keeps what it has."""
    most = column.most or max(each.out_of for each in entries)
    marked = [
        (each, plain(total * most / each.out_of))
        for each in entries
        if each.student.is_listed and (total := each.total) is not None and each.out_of
    ]
    has = roster.people[0].row
    if roster.system == "Canvas":
        identity = [heading for heading in CANVAS if key(heading) in has]
        rows = [["Student", *identity, column.heading]]
        rows += [["Points Possible", *[""] * len(identity), plain(most)]]
        for each, score in marked:
            person = each.student.person
            rows.append([person.name, *(person.row[key(x)] for x in identity), score])
    elif roster.system == "Moodle":
        rows = [[*MOODLE, "Feedback comments"]]
        for each, score in marked:
            name, row = each.student.person.name, each.student.person.row
            modified = row["last modified grade"].strip("-")
            comment = _comment(each, row.get("feedback comments", ""))
            rows.append([row["identifier"], name, score, plain(most), modified, comment])
        rows = rows if "feedback comments" in has else [row[:-1] for row in rows]
    else:
        rows = [["Username", column.heading, "Feedback to Learner", "Feedback Format"]]
        for each, score in marked:
            person = each.student.person
            comment = _comment(each, person.row.get("feedback to learner", ""))
            rows.append([person.login, score, comment, "HTML"])
        rows = rows if "feedback to learner" in has else [row[:2] for row in rows]
    return rows


def _comment(entry: Entry, existing: str) -> str:
    """As HTML, which is how both systems hold it."""
    lines = [entry.by_hand.comments.get(TOTAL, "")]
    if entry.penalty:
        lines.append(translate(f"Late penalty: {plain(entry.penalty)}."))
    for name, weight in entry.weights.items():
        comment, points = entry.by_hand.comments.get(name), entry.points(name)
        is_of_note = points != weight or wording.is_of_a_rubric(name)
        if comment or (is_of_note and TOTAL not in entry.by_hand.points):
            verdict = "" if name in entry.by_hand.points else wording.verdict(entry, name)[:300]
            mark = wording.row(name) + wording.stop(",") + wording.share(points or 0, weight)
            lines.append(mark + wording.stop(".") + (comment or verdict))
    paragraphs = "".join(f"<p>{escape(' '.join(line.split()))}</p>" for line in lines if line)
    for ours in in_every_language(OURS):
        existing = existing.partition(f"<p>{ours}")[0]
    opening = translate(OURS) + wording.stop(":") + translate(wording.total(entry))
    return f"{existing}<p>{opening}</p>{paragraphs}"
