"""Write each student's paper of an exam, and the key."""

from pathlib import Path

from kestrel.course.grading.essays import PROMPT, heading
from kestrel.course.grading.exam import Exam, digest, letter_of, lettered
from kestrel.course.grading.notebook import Cell, notebook_of
from kestrel.course.grading.outputs import file_names, make_folder, write_file, write_table
from kestrel.course.grading.roster import Person
from kestrel.course.language.speaking import speaking, translate
from kestrel.course.quiz.question import Question
from kestrel.course.quiz.translating import translated

KEY = "student", "paper", "question", "text", "answer", "id", "worked"


def whose(person: Person) -> str:
    """An id can differ between two of a system's lists, so it comes last."""
    return digest(person.email.casefold() or person.login.casefold() or [person.name, person.id])


def is_own(person: Person, paper: str) -> bool:
    """By any of the ways that a roster can name them, since it may have gained a column since."""
    names = {person.name, *map(person.row.get, ("student", "name", "first name"))}
    ways = [[name, id] for name in names for id in (person.id, "")]
    return paper in map(
        digest, filter(None, [person.email.casefold(), person.login.casefold(), *ways])
    )


def notebooks_for(exam: Exam, people: list[Person]) -> list[bytes]:
    """ValueError if any student's paper has an answer that fails its own check."""
    drawn_for: dict[str, Person] = {}
    for person in people:
        if (other := drawn_for.setdefault(whose(person), person)) is not person:
            raise ValueError(f"{other.name} and {person.name} have the same email or login.")
        if _key(exam, person) != _key(exam, person):
            raise ValueError(f"{exam.path} draws other questions each time. Use only `dice`.")
        for name, exercise in exam.exercises(whose(person)).items():
            if (verdict := exercise.judge(exercise.solution)).state != "passed":
                raise ValueError(f"Your own answer to {name} does not pass: {verdict.message}")
    with speaking(exam.language, "feedback"):
        return [notebook_of(_cells(exam, person)) for person in people]


def write_papers(exam: Exam, people: list[Person], notebooks: list[bytes], out: Path) -> None:
    make_folder(out)
    key: list[tuple[object, ...]] = [KEY]
    for name, person, notebook in zip(file_names(people, ".ipynb"), people, notebooks, strict=True):
        write_file(out / "papers" / name, notebook)
        key += [(person.name, name, *row, person.tag, how) for *row, how in _key(exam, person)]
    write_table(out / "key.csv", key)


def _key(exam: Exam, person: Person) -> list[tuple[str, str, object, str]]:
    with speaking(exam.language):
        drawn = list(map(translated, exam.draw(whose(person))))
    return [(x.name, _wording(x), _shown(x), x.worked) for x in drawn]


def _shown(asked: Question) -> object:
    if asked.essay:
        return "essay"
    if asked.options:
        return letter_of(asked)
    if isinstance(asked.answer, float):
        return float(f"{asked.answer:.15g}")  # 6.6, where the sum gave 6.6000000000000005
    return "code" if callable(asked.answer) else asked.answer


def _wording(asked: Question) -> str:
    """An option of several lines, such as code, goes below its letter."""
    parts = [asked.text]
    for letter, option in lettered(asked).items():
        parts.append(("\n\n" if "\n" in option else " ").join([f"**{letter}.**", option]))
    return "\n\n".join(parts)


def _answer_cell(asked: Question) -> Cell:
    if asked.essay:
        return Cell("markdown", asked.starter.strip() or translate(PROMPT))
    how = translate("Put one letter between the quotes.")
    blank = f'""  # {how}' if asked.options else "..."
    return Cell("code", asked.starter.strip() or f"{asked.name} = {blank}")


def _cells(exam: Exam, person: Person) -> list[Cell]:
    opening = f"{exam.stamp(whose(person)).line()}\n# For {' '.join(person.label.split())}."
    rule = "Give each answer the name that its cell gives it. Before you hand in, run every cell."
    cells = [Cell("code", opening), Cell("markdown", translate(rule))]
    for place, each in enumerate(exam.draw(whose(person)), 1):
        text = f"## {translate(heading(place))}\n\n{_wording(translated(each))}"
        cells += Cell("markdown", text), _answer_cell(each)
    return cells
