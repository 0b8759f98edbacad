"""A class goes from `kestrel quiz` to the import file, by the teaching page's own commands."""

import pytest

from benchmarks.quiz_class import marks


@pytest.mark.slow
def test_each_student_gets_the_total_that_they_earned(tmp_path):
    imported, earned = marks(tmp_path, "Canvas", students=5)
    assert imported == earned
    assert len(earned) == 4 and len(set(earned.values())) > 1
