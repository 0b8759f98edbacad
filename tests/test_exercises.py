import pytest
from exercise_suite import *  # noqa: F403
from exercise_suite import GPU_DAYS

from kestrel.course.checking.exercise import days_with_exercises

SLOW_DAYS = 11, 18, 26
EACH_DAY = [
    pytest.param(day, id=f"day{day:02}", marks=[pytest.mark.slow] * (day in SLOW_DAYS))
    for day in sorted({*days_with_exercises()} - {*GPU_DAYS})
]


@pytest.fixture(params=EACH_DAY)
def day(request):
    return request.param
