"""`kestrel quiz`: write a quiz from the book's question bank."""

import secrets
import tempfile
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from kestrel.cli._teaching import ROSTER, Encoding, course_extra, writing
from kestrel.cli.exam import exam
from kestrel.cli.shell import app, notes

VARIANTS, MOST_VARIANTS = 30, 200
MOST_TITLE = 200  # characters
EXAM_FILE = "exam.py"


class Format(StrEnum):
    qti = "qti"
    moodle = "moodle"
    notebook = "notebook"


@app.command()
def quiz(
    days: Annotated[str, Option(help="The days to ask about, such as 7,8,9.")],
    format: Annotated[Format, Option(help="For Canvas (qti), for Moodle, or as papers.")],
    out: Annotated[Path, Option(help="The file to write, or a folder for papers.", metavar="PATH")],
    seed: Annotated[
        str | None, Option(help="A secret, to draw the same quiz again. By default, a new one.")
    ] = None,
    variants: Annotated[
        int | None,
        Option(help=f"Of each question: {VARIANTS} by default.", min=1, max=MOST_VARIANTS),
    ] = None,
    title: Annotated[str | None, Option(help="The quiz's name in Canvas or Moodle.")] = None,
    roster: Annotated[Path | None, Option(help=f"For papers. {ROSTER}")] = None,
    reply_to: Annotated[
        Path | None, Option(help="A Canvas download, whose files the papers will be comments on.")
    ] = None,
    encoding: Encoding = None,
    language: Annotated[str, Option(help="Of the questions: en, or zh for Chinese.")] = "en",
) -> None:
    """Write a quiz from the book's question bank, with other numbers for each student."""
    from kestrel.course.language.speaking import speaking

    others: dict[str, object] = {"roster": roster, "reply-to": reply_to, "encoding": encoding}
    if format is Format.notebook:
        others = {"variants": variants, "title": title}
    for flag, given in others.items():
        if given is not None:
            raise ValueError(f"--{flag} does not go with --format {format}.")
    if seed is not None and not seed.strip():
        raise ValueError("--seed is empty. Leave it out, and a new one is drawn.")
    chosen, seed = _days(days), seed or secrets.token_hex(12)
    if format is Format.notebook and not roster:
        raise ValueError("Each student gets a paper of their own. Name the class with --roster.")
    with speaking(language):
        if roster:
            _write_papers(chosen, out, seed, roster, reply_to, encoding)
        else:
            _write_file(chosen, format, out, seed, variants or VARIANTS, title)


def _write_file(
    days: list[int], format: Format, out: Path, seed: str, count: int, title: str | None
) -> None:
    with course_extra():
        from kestrel.course.grading.notices import days_text
        from kestrel.course.grading.outputs import write_file
        from kestrel.course.quiz.bank import generators_of
        from kestrel.course.quiz.moodle import moodle_xml
        from kestrel.course.quiz.qti import qti_zip
        from kestrel.course.quiz.translating import translated
        from kestrel.course.quiz.variants import for_a_quiz

    suffix, content_of = (".zip", qti_zip) if format is Format.qti else (".xml", moodle_xml)
    if out.suffix.lower() != suffix or out.is_dir():
        raise ValueError(f"--format {format} writes one file. Name it such as quiz{suffix}.")
    title = " ".join((title or "").split()) or f"Kestrel, {days_text(days)}"
    if not title.isprintable() or len(title) > MOST_TITLE:
        raise ValueError(f"--title takes plain text, of at most {MOST_TITLE} characters.")
    groups = {}
    for day in days:
        for generator in generators_of(day):
            name = f"day{day:02} {generator.__name__}"
            groups[name] = list(map(translated, for_a_quiz(generator, seed, count)))
            if (found := len(groups[name])) < count:
                notes.print(f"{name} has only {found} variants that are not on the site.")
    content = content_of(title, groups)
    with writing(out):
        write_file(out, content)
    notes.print(f"It has {len(groups)} questions, and their answers. Its secret seed is {seed}")


def _write_papers(
    days: list[int], out: Path, seed: str, roster: Path, reply_to: Path | None, encoding: str | None
) -> None:
    with course_extra():
        from kestrel.course.grading.outputs import write_file
        from kestrel.course.quiz.exam_file import exam_source

    source = exam_source(days, seed).encode()
    with tempfile.TemporaryDirectory() as scratch:
        write_file(questions := Path(scratch, EXAM_FILE), source)
        exam(questions, roster, out, reply_to, encoding)
    write_file(out / EXAM_FILE, source)
    notes.print(f"Keep {out / EXAM_FILE} secret. To mark the papers, name it with --exam.")


def _days(text: str) -> list[int]:
    from kestrel.course.quiz.bank import QUIZ_DAYS

    words = text.replace(",", " ").split()
    if not words or not all(word.isdecimal() and int(word) in QUIZ_DAYS for word in words):
        last = QUIZ_DAYS[-1]
        raise ValueError(f"--days takes days from 1 to {last}, such as 7,8,9; not {text!r}.")
    return sorted(set(map(int, words)))
