"""Take a made-up class from `kestrel quiz` to the import file, by the teaching page's commands.

python -m benchmarks.quiz_class --students 80
"""

import argparse
import csv
import re
import shlex
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import defaultdict
from pathlib import Path
from random import Random

import nbformat

PAGE = Path(__file__).parents[1] / "book/teaching.md"
COLUMN, POINTS = "Quiz 4 (55)", 20
HEADERS = {
    "Canvas": f"Student,ID,SIS Login ID,Section,{COLUMN}\nPoints Possible,,,,{POINTS}",
    "Moodle": "Identifier,Full name,Email address,Status,Grade,Maximum Grade,Last modified (grade)",
}
ROWS = {
    "Canvas": "Student {n},{n},s{n},A,",
    "Moodle": f"Participant {{n}},Student {{n}},s{{n}}@example.org,Submitted,,{POINTS},-",
}
FILES = {
    "Canvas": "student{n}_{n}_900{n}_paper.ipynb",
    "Moodle": "Student {n}_{n}_assignsubmission_file/paper.ipynb",
}


def run(folder: Path, having: str) -> None:
    """The one command of the page's section that has these words."""
    section = PAGE.read_text("utf-8").partition("## Quizzes and exams\n")[2].split("\n## ")[0]
    commands = re.findall(r"^ *\.venv/bin/(kestrel .*)", section.replace("\\\n", ""), re.M)
    [command] = [each for each in commands if having in each]
    subprocess.run([sys.executable, "-m", *shlex.split(command)], cwd=folder, check=True)


def rows_of(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def answered(paper: Path, key: dict[str, str], dice: Random) -> tuple[str, int]:
    """The hand-in, and how many of its answers are right. Of the rest, some are left blank."""
    notebook, right = nbformat.read(paper, as_version=4), 0
    for cell in notebook.cells:
        name = cell.source.partition(" = ")[0]
        if name in key and (luck := dice.random()) < 0.9:
            answer, is_right = key[name], luck < 0.65
            if answer.isalpha():
                letter = answer if is_right else "AB"[answer == "A"]
                cell.source = f"{name} = {dice.choice([letter, f' {letter.lower()}'])!r}"
            else:
                cell.source = f"{name} = {answer if is_right else f'abs({answer}) * 3 + 1'}"
            right += is_right
    return nbformat.writes(notebook), right


def marks(folder: Path, system: str, students: int) -> tuple[dict[str, float], dict[str, float]]:
    """Those in the import file, and those that were earned. The last student hands in nothing."""
    numbers = {f"Student {n}": n for n in range(1, students + 1)}
    roster = [HEADERS[system], *(ROWS[system].format(n=n) for n in numbers.values())]
    (folder / "roster.csv").write_text("\n".join(roster), "utf-8")
    run(folder, "--format notebook")
    keys: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for row in rows_of(folder / "quiz4/key.csv"):
        keys[row["student"], row["paper"]][row["question"]] = row["answer"]
    earned = {}
    with zipfile.ZipFile(folder / "submissions.zip", "w") as download:
        for (student, paper), key in list(keys.items())[:-1]:
            hand_in, right = answered(folder / "quiz4/papers" / paper, key, Random(student))
            download.writestr(FILES[system].format(n=numbers[student]), hand_in)
            earned[student] = round(POINTS * right / len(key), 2)
    run(folder, "kestrel grade")
    rows = rows_of(folder / f"marks4/{system.lower()}.csv")
    if system == "Canvas":
        return {row["Student"]: float(row[COLUMN]) for row in rows[1:]}, earned
    return {row["Full name"]: float(row["Grade"]) for row in rows}, earned


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--students", type=int, default=80)
    parser.add_argument("--system", choices=HEADERS, default="Canvas")
    options, start = parser.parse_args(), time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        imported, earned = marks(Path(folder), options.system, options.students)
    wrong = sum(imported.get(name) != earned.get(name) for name in imported | earned)
    print(f"{len(imported)} totals, {wrong} of them wrong, in {time.perf_counter() - start:.0f} s.")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
