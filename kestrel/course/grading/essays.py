"""Find the essays in a paper. They are read from its cells, so no fault in its code loses one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from kestrel.course.grading.notebook import Cell
from kestrel.course.language.speaking import in_every_language
from kestrel.course.quiz.question import Question

PROMPT = "*Double-click here, and write your answer in the place of this line.*"
BY_HAND = "An essay is marked by hand. The instructor finds it in the report's `essays.csv`."
TO_READ = "question", "essay"  # the columns of essays.csv that --adjust passes over
MOST_CHARACTERS = 30_000  # a spreadsheet's cell holds little more
NOT_FOUND = "[No essay was found below the question. Look in the student's file.]"
CUT = "[The rest is in the student's file.]"


@dataclass(frozen=True)
class Essay:
    name: str
    question: str
    text: str


def heading(place: int) -> str:
    return f"Question {place}"


def _any_form(text: str) -> str:
    return f"(?:{'|'.join(map(re.escape, in_every_language(text)))})"


def essays_in(cells: Sequence[Cell], paper: Sequence[Question]) -> list[Essay]:
    """An essay is all that lies between its question and the next, in cells of any kind."""
    whole = "\n\n".join(cell.text for cell in cells)
    found = []
    for place, asked in enumerate(paper, 1):
        if asked.essay:
            start, end = (f"## {_any_form(heading(each))}" for each in (place, place + 1))
            below = re.search(rf"^{start}$(.*?)(?:^{end}$|\Z)", whole, re.M | re.S)
            text = below[1].replace(Cell("markdown", asked.text).text, "", 1) if below else ""
            text = re.sub(_any_form(PROMPT), "", text).strip() or NOT_FOUND
            if len(text) > MOST_CHARACTERS:
                text = f"{text[:MOST_CHARACTERS]} {CUT}"
            found.append(Essay(asked.name, asked.text, text))
    return found
