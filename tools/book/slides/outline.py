"""The rules that turn a chapter into a list of slides. `docs/chapters.md` has them in words."""

import re
from dataclasses import replace
from itertools import pairwise

from nbformat import NotebookNode

from kestrel.course.grading.chapters import FURTHER
from kestrel.course.manifest import Day
from tools.book.slides.exhibits import exhibits, table_slide
from tools.book.slides.points import MOST_POINTS, gathered
from tools.book.slides.sections import EXERCISES, Item, Section, sections_of
from tools.book.slides.slide import Slide, bullets
from tools.book.slides.text import inline, words
from tools.book.slides.vote import Vote, vote_of
from tools.book.slides.words import say

SUMMARY = "What to remember"
API_ROW = re.compile(r"<tr>\s*<td[^>]*><code>")
CHECK = re.compile(r'today\.check\(\s*"(\w+)"')
MOST_ROWS, MOST_OF_A_TABLE = 8, 100  # rows, and words
SECONDS_TO_THINK, SECONDS_A_FORMULA = 45, 30


def outline(day: Day, english: NotebookNode, shown: NotebookNode) -> list[Slide]:
    """`shown` is the chapter in the edition's language, with its outputs.

    The lecture ends with the summary and the exercises. What is marked "Going further" follows.
    """
    sections = sections_of(english, shown)
    end = [section.name for section in sections].index(SUMMARY)
    main = [section for section in sections[:end] if not section.name.startswith(FURTHER)]
    further = [section for section in sections[:end] if section.name.startswith(FURTHER)]
    lecture = shown.metadata["lecture"]
    vote = vote_of([item for section in main for item in section.items], lecture)
    title = Slide("title", f"<h1>{main[0].heading.shown.inside}</h1>", 15, above=say(day.part))
    objectives = bullets([inline(each) for each in lecture["objectives"]])
    slides = [title, Slide("objectives", objectives, 45, say("After this lecture, you can"))]
    for section in main:
        if section.name != EXERCISES:
            slides += _section(day, section, vote, title if section is main[0] else None)
    slides += [_summary(sections[end]), _homework(main)]
    more = [slide for section in further for slide in _section(day, section, vote, None)]
    return slides + [replace(slide, is_further=True) for slide in more]


def _section(day: Day, section: Section, vote: Vote, title: Slide | None) -> list[Slide]:
    """`title` takes the first notes of the opening."""
    items, heading = section.items, section.heading.shown.inside
    for at, item in enumerate(items):
        if item.passage and item.passage.kind == "h3":
            heading = (section.heading if item.is_task else item.passage).shown.inside
        item.slides = [vote.asked()] if item is vote.asking else _slides_of(day, items, at, vote)
        if item is vote.answering:
            item.slides.insert(0, vote.answered())
        for slide in item.slides:
            slide.heading = slide.heading or heading
    if not (title or any(item.slides or item.is_task for item in items)):
        prose = [(item, item.paragraph) for item in items if item.paragraph]
        for item, paragraph in prose[:MOST_POINTS]:
            item.slides = [Slide("point", paragraph.first_words(), 0, heading)]
    _give_notes(items, title)
    slides = [slide for item in items for slide in item.slides]
    for first, second in pairwise(slides):
        if first.below and (first.below in second.above or second.above in first.below):
            first.below = "" if second.above else first.below
    return gathered(slides)


def _slides_of(day: Day, items: list[Item], at: int, vote: Vote) -> list[Slide]:
    item = items[at]
    if item.is_task or "no-slide" in item.tags or any(item is each for each in vote.setting):
        return []
    if not (passage := item.passage):
        is_set_up = "set-up" in item.tags or "today = begin(" in item.cell.source
        slides = [] if is_set_up else exhibits(item.cell)
    elif passage.kind == "math_block":
        slides = [Slide("formula", passage.shown.html, SECONDS_A_FORMULA)]
    elif passage.kind == "table" and _is_for_a_slide(passage.english.html):
        slides = [table_slide(passage.shown.html)]
    elif passage.asks and "vote" not in item.tags:
        setting, question = passage.question()
        return [Slide("question", f"<p>{question}</p>", SECONDS_TO_THINK, above=setting)]
    else:
        return [Slide("point", html, 0, length=n) for html, n in passage.definitions(day)]
    if slides and (last := slides[-1]).kind in ("formula", "table", "printed"):
        _explain(last, items, at)
        if last.kind == "printed" and not (last.above or last.below):
            slides.pop()
    return slides


def _explain(slide: Slide, items: list[Item], at: int) -> None:
    """A figure has a title. Anything else takes the chapter's words from before it and after it."""
    if at and (before := items[at - 1].paragraph):
        slide.above = before.last_words()
    if items[at + 1 :] and (after := items[at + 1].paragraph) and slide.rows <= 6:
        is_an_aside = after.english.inside.startswith("(")
        only_leads_on = len(after.english.sentences) < 3 and _leads_in(items, at + 1)
        slide.below = "" if is_an_aside or only_leads_on else after.first_words()


def _leads_in(items: list[Item], at: int) -> bool:
    """Whether a cell, a list, a table or a formula comes next."""
    return any(
        not x.passage or x.passage.kind not in ("paragraph", "h3") for x in items[at + 1 :][:1]
    )


def _is_for_a_slide(table: str) -> bool:
    """Not one that is long, or lists what a program may call."""
    is_small = table.count("<tr") <= MOST_ROWS and words(table) <= MOST_OF_A_TABLE
    return is_small and len(API_ROW.findall(table)) < 2


def _give_notes(items: list[Item], latest: Slide | None) -> None:
    """Prose goes to the slide that it makes, or introduces, or else to the one that it follows."""
    for at, item in enumerate(items):
        latest = item.slides[-1] if item.slides else latest
        if item.is_task or not item.passage or item.passage.kind in ("h3", "math_block"):
            continue
        coming = next((each.slides[0] for each in items[at:] if each.slides), None)
        looks_ahead = item.slides or (at and items[at - 1].passage and _leads_in(items, at))
        if slide := (coming or latest) if looks_ahead else (latest or coming):
            slide.notes.append(item.passage.shown.html)
            slide.spoken += words(item.passage.english.html)


def _summary(section: Section) -> Slide:
    passages = [item.passage for item in section.items if item.passage]
    points = next(each for each in passages if each.kind in ("bullet_list", "table"))
    notes = [each.shown.html for each in passages]
    spoken = words(*(each.english.html for each in passages))
    heading = section.heading.shown.inside
    return Slide("summary", points.shown.html, 0, heading, notes=notes, spoken=spoken)


def _homework(main: list[Section]) -> Slide:
    """Where each exercise of the main path is, and its name."""
    rows = ""
    for section in main:
        cells = (item.cell for item in section.items if "exercise" in item.tags)
        if names := [f"<code>{x}</code>" for cell in cells for x in CHECK.findall(cell.source)]:
            rows += f"<tr><td>{section.heading.shown.inside}</td><td>{'<br>'.join(names)}</td></tr>"
    return Slide("homework", f"<table>{rows}</table>", 30, say("To do after the lecture"))
