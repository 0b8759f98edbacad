import pytest
from exercise_suite import *  # noqa: F403
from exercise_suite import GPU_DAYS

from kestrel.course.checking.exercise import days_with_exercises


@pytest.fixture(params=sorted({*days_with_exercises()} - {*GPU_DAYS}), ids="day{:02}".format)
def day(request):
    return request.param
