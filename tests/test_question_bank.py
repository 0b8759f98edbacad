"""Every generator of the bank, over many seeds."""

import re
from collections import Counter
from functools import cache
from random import Random

import pytest

from kestrel.course.grading.notebook import day_of_exercise
from kestrel.course.quiz.bank import QUIZ_DAYS, generators_of

SEEDS = 100
every_day = pytest.mark.parametrize("day", QUIZ_DAYS, ids=lambda day: f"day{day:02}")


@cache
def draws(day):
    return {
        generator.__name__: [generator(Random(seed)) for seed in range(SEEDS)]
        for generator in generators_of(day)
    }


def test_no_two_questions_or_exercises_share_a_name():
    names = [each.__name__ for day in QUIZ_DAYS for each in generators_of(day)]
    assert [name for name, n in Counter([*names, *day_of_exercise()]).items() if n > 1] == []


@every_day
def test_a_day_has_three_questions_with_a_sum_and_a_choice_among_them(day):
    assert len(draws(day)) >= 3
    assert {bool(drawn[0].options) for drawn in draws(day).values()} == {True, False}


@every_day
def test_a_seed_gives_the_same_question_again(day):
    for generator in generators_of(day):
        assert generator(Random(7)) == draws(day)[generator.__name__][7]


@every_day
def test_a_question_has_one_right_answer_and_a_cause_for_each_slip(day):
    for name, drawn in draws(day).items():
        for each in drawn:
            assert each.name == name and each.text and each.worked
            assert each.answer not in each.slips and all(each.slips.values())
            assert bool(each.options) == bool(drawn[0].options)
            if each.options:
                assert Counter(each.options) == Counter([each.answer, *each.slips]), name
                assert len({re.sub(r"\s+", " ", x) for x in each.options}) == len(each.options) >= 3
            else:
                assert type(each.answer) in (int, float), name
                assert each.within or each.answer == round(each.answer, 3), name


@every_day
def test_a_neighbours_answer_is_seldom_of_use(day):
    """The same words have the same answer. One answer, or one place in the list, seldom passes."""
    for name, drawn in draws(day).items():
        answers = {}
        for each in drawn:
            asked = each.text, frozenset(each.options)
            assert answers.setdefault(asked, each.answer) == each.answer, name
        assert len(answers) >= 40, name
        assert max(Counter(each.answer for each in drawn).values()) <= 0.4 * SEEDS, name
        if drawn[0].options:
            places = Counter(each.options.index(each.answer) for each in drawn)
            assert max(places.values()) <= 0.5 * SEEDS, name


@every_day
def test_a_fix_has_a_rival_on_its_own_line_and_so_has_every_other_option(day):
    for name, drawn in draws(day).items():
        assert name.startswith("fix_the_") == ("Which change fixes the code?" in drawn[0].text)
        for each in drawn if name.startswith("fix_the_") else ():
            lines = Counter(option.split(":")[0] for option in each.options)
            assert list(lines.values()) == [2, 2], name
