"""The list of a class, from Canvas, Moodle, Blackboard or a spreadsheet."""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal

from kestrel.course.grading.tables import Row, first, read_table

System = Literal["Canvas", "Moodle", "Blackboard", ""]

NAMES = "full name", "student name", "student", "name", "fullname", "names", "students", "姓名"
GIVEN = "first name", "firstname", "first", "given name", "forename", "vorname", "prénom", "名"
FAMILY = "last name", "lastname", "last", "surname", "family name", "nachname", "nom", "姓"
IDS = "id", "id number", "student id", "student number", "student no", "学号", "matrikelnummer"
LOGINS = "github username", "sis login id", "username", "user name", "login"
EMAILS = "email", "email address", "e mail", "e mail address", "mail", "邮箱"
HEADINGS = *NAMES, *GIVEN, *FAMILY, *IDS, *LOGINS, *EMAILS, "identifier"
SUMMARY = re.compile(r"((grand|sub)?totals?|sum|average|mean|count)(students)?|合计|总计|平均")


@dataclass(frozen=True)
class Person:
    name: str
    id: str = ""
    login: str = ""
    email: str = ""
    row: Row = field(default_factory=dict, compare=False)

    @property
    def tag(self) -> str:
        """What tells two people of one name apart."""
        return self.id or self.login or self.email

    @property
    def label(self) -> str:
        return f"{self.name} ({self.tag})" if self.tag not in ("", self.name) else self.name

    @cached_property
    def logins(self) -> set[str]:
        return {x.casefold() for x in (self.login, self.email, self.email.partition("@")[0]) if x}

    def is_called(self, text: str) -> bool:
        """By login or email, or by name, perhaps with one of those or the id beside it."""
        return text.casefold() in self.logins or letters(text) in self._spellings

    @cached_property
    def _spellings(self) -> set[str]:
        """With the family name first or last, however many words it has."""
        words, tags = re.split(r"[\s,]+", self.name), set(map(letters, [self.id, *self.logins, ""]))
        names = {letters("".join(words[n:] + words[:n])) for n in range(len(words))} - {""}
        return {each for name in names for tag in tags for each in (name + tag, tag + name)}


@dataclass(frozen=True)
class Roster:
    header: list[str] = field(default_factory=list)
    people: list[Person] = field(default_factory=list)
    points_possible: Row = field(default_factory=dict)  # Canvas's row of that name

    @property
    def system(self) -> System:
        """The one that exported it."""
        keys = set(self.people[0].row if self.people else ())
        if {"id", "section"} <= keys and ("student" in keys or {"lastname", "firstname"} <= keys):
            return "Canvas"
        if {"identifier", "grade", "last modified grade"} <= keys:
            return "Moodle"
        has_points = any(" total pts " in each for each in keys)
        is_blackboards = has_points or {"last access", "availability"} <= keys
        return "Blackboard" if "username" in keys and is_blackboards else ""

    def find(self, student: str, id: str = "", system: System = "") -> Person | None:
        """None unless exactly one person fits. The id is that of `system`, which named the file.

        Each system numbers people in its own way, so in another's list the name must fit too.
        """
        same_id = [each for each in self.people if each.id and each.id == (id or student)]
        called = [each for each in self.people if each.is_called(student)]
        if system == "Blackboard":  # it gives a login
            by_login = [each for each in self.people if id.casefold() in each.logins]
            found = by_login or same_id or [each for each in called if not each.login]
        elif system and system == self.system:  # Moodle's ids differ between assignments
            found = same_id or called * (system == "Moodle")
        elif system:
            found = [each for each in same_id if each in called] or called
        else:
            found = list({*same_id, *called})
        return found[0] if len(found) == 1 else None


@lru_cache
def letters(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold()))


def read_roster(path: Path | None, encoding: str | None = None) -> Roster:
    if path is None:
        return Roster()
    header, rows = read_table(path, HEADINGS, encoding, _header_of_a_list)
    points = next((row for row in rows if "points possible" in map(str.casefold, row.values())), {})
    people = [_person(row) for row in rows if row is not points and not is_summary(row)]
    if not (people := [person for person in people if letters(person.name)]):
        raise ValueError(f"{path} lists nobody.")
    seen: set[Person] = set()
    for person in people:
        if person in seen:
            raise ValueError(f"{path} lists {person.name} twice. Give each an id or an email.")
        seen.add(person)
    return Roster(header, people, points)


def _header_of_a_list(rows: list[list[str]]) -> list[str] | None:
    """A plain list has a name on each line, perhaps as "Lee, Ann", and with an id or an email."""

    def kinds(row: list[str]) -> list[str]:
        return ["email" if "@" in x else "id" if re.search(r"\d", x) else "name" for x in row if x]

    shapes = [kinds(row) for row in rows if not is_summary(dict(zip(row, row, strict=True)))]
    header = max(shapes, key=len, default=[])
    if any(shape != header and {*shape, *header} != {"name"} for shape in shapes):
        return None  # such as a header that is not known
    if header.count("name") == 2:
        header[header.index("name")] = "surname"
    return header if len({*header}) == len(header) else None


def is_summary(row: Row) -> bool:
    """Such as "Total, 24"."""
    return bool(SUMMARY.fullmatch("".join(filter(str.isalpha, "".join(row.values()).casefold()))))


def _person(row: Row) -> Person:
    participant = re.fullmatch(r"Participant ?(\d+)", first(row, "identifier"), re.I)
    number = first(row, "student") if first(row, "student").isdecimal() else ""
    id = participant[1] if participant else first(row, *IDS) or number
    login, email = first(row, *LOGINS), first(row, *EMAILS)
    name = _name(row) or first(row, "identifier") or login or email or id
    return Person(name, id, login, email, row)


def _name(row: Row) -> str:
    """Beside a column of family names, "Name" holds the given ones, and the other way round."""
    whole = next((row[x] for x in NAMES if x in row and not row[x].isdecimal() and row[x]), "")
    given, family = first(row, *GIVEN), first(row, *FAMILY)
    if whole and {*f"{given} {family}".split()} < {*re.split(r"[\s,]+", whole)}:
        return whole
    if given and family:
        return family + given if "姓" in row else f"{given} {family}"
    return " ".join(filter(None, [given, whole, family]))
