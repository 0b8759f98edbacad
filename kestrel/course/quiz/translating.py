"""Show the bank's questions in the language that is being spoken. They are marked in English."""

from functools import cache

from kestrel.course.language.markdown import translate_text
from kestrel.course.language.speaking import catalogue_of, is_english, speaking
from kestrel.course.quiz.bank import QUIZ_DAYS, generators_of
from kestrel.course.quiz.question import Question, reworded


@cache
def day_of_question() -> dict[str, int]:
    return {each.__name__: day for day in QUIZ_DAYS for each in generators_of(day)}


def translated(asked: Question) -> Question:
    """An instructor's own question stays as they wrote it."""
    if is_english() or asked.name not in day_of_question():
        return asked
    with speaking(catalogue=catalogue_of(day_of_question()[asked.name])):
        return reworded(asked, translate_text)
