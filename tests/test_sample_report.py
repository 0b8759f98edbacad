"""The sample report's numbers are those that its code prints, and its marks add up."""

import re
from pathlib import Path

from kestrel.course.grading.projects.rubrics import RUBRICS, Scale

PAGE = (Path(__file__).parents[1] / "book/sample-report.md").read_text("utf-8")


def test_its_code_prints_its_counts_and_its_marks_follow_the_rubric(capsys):
    exec("".join(re.findall(r"```python\n(.*?)```", PAGE, re.S)), {})
    printed = capsys.readouterr().out
    assert printed == "".join(re.findall(r"```text\n(.*?)```", PAGE, re.S))
    lines = [list(map(float, re.findall(r"\b\d[\d.]*", x))) for x in printed.splitlines()]
    [least], [predicted], plain, in_l2, _, best, *_ = lines
    cycles = (70 * least + 10 * best[3]) / 2**20
    assert f"has {plain[1] - predicted:.0f} more L1 misses" in PAGE
    assert round(plain[4] / in_l2[4]) == round(in_l2[4] / best[4]) == 6
    assert f"cost {70 * least / 2**20:.2f} of the {cycles:.2f} cycles" in PAGE
    assert f"be {plain[4] / best[4]:.0f} times" in PAGE
    rows = re.findall(r"^\| ([\w ]+) \| ([\d.]+) of (\d+) \|", PAGE, re.M)
    assert {name: int(most) for name, _, most in rows} == RUBRICS[2].rows
    assert rows[0][1] == f"{30 * Scale(0.75, 8, 45).share(cycles):.2f}"
    assert f"**{sum(float(given) for _, given, _ in rows):.2f} of 100**" in PAGE
