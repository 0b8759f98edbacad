"""The sentences of a student's feedback. What their instructor wrote is never translated."""

from kestrel.course.grading.gradebook import WHY_NO_TOTAL, Entry, plain
from kestrel.course.grading.notebook import day_of_exercise
from kestrel.course.grading.projects.rubrics import RUBRICS
from kestrel.course.language.phrasebook import FULL_WIDTH
from kestrel.course.language.speaking import catalogue_of, is_english, speaking, translate
from kestrel.course.quiz.translating import day_of_question

CATALOGUE = "feedback"
FEEDBACK_ON, FROM_INSTRUCTOR = "Feedback on", "From your instructor:"


def stop(mark: str) -> str:
    """Punctuation, with the space after it."""
    return f"{mark} " if is_english() else FULL_WIDTH[mark]


def total(entry: Entry) -> str:
    return f"{plain(entry.total)} out of {plain(entry.out_of)}."


def standing(entry: Entry) -> str:
    if entry.total is None:
        said = [WHY_NO_TOTAL[entry.status]]
        if entry.status != "absent":
            said.append("There is no total yet. Your instructor has to look at this work.")
        return translate(" ".join(said))
    said = [total(entry)]
    if "total" in entry.by_hand.points:
        said.append("Your instructor gave this total.")
    if entry.late.is_late:
        cost = f"It was handed in late, which cost {plain(entry.penalty)}."
        said.append(cost if entry.penalty else "It was handed in late.")
    return translate(" ".join(said))


def day(name: str) -> str:
    """What goes before an exercise's name."""
    return translate(f"Day {day_of_exercise()[name]}, ") if name in day_of_exercise() else ""


def row(name: str) -> str:
    """A rubric's row has words for a name. An exercise's name is code."""
    return translate(name) if is_of_a_rubric(name) else name


def is_of_a_rubric(name: str) -> bool:
    return any(name in each.rows for each in RUBRICS.values())


def result(entry: Entry, name: str) -> str:
    said = "marked by your instructor" if name in entry.by_hand.points else entry.mark(name)[0]
    if (points := entry.points(name)) is not None:
        return translate(said) + stop(",") + share(points, entry.weights[name])
    return translate(said)


def share(points: float, most: float) -> str:
    return translate(f"{plain(points)} of {plain(most)}")


def verdict(entry: Entry, name: str) -> str:
    said = entry.mark(name)[1]
    if is_english() or not (number := day_of_exercise().get(name) or day_of_question().get(name)):
        return translate(said)
    with speaking(catalogue=f"{CATALOGUE} {catalogue_of(number)}"):
        return translate(said)
