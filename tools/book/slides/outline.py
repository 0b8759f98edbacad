"""The rules that turn a chapter into a list of slides. `docs/chapters.md` has them in words."""

import re
from dataclasses import replace
from itertools import pairwise

from nbformat import NotebookNode

from kestrel.course.grading.chapters import FURTHER
from kestrel.course.language.speaking import translate
from kestrel.course.manifest import Day
from tools.book.slides.exhibits import exhibits, table_slide
from tools.book.slides.passages import Passage
from tools.book.slides.points import gathered
from tools.book.slides.sections import YOU_WRITE, Item, Section, sections_of
from tools.book.slides.slide import Slide, bullets
from tools.book.slides.text import inline, words
from tools.book.slides.vote import Vote, vote_of

SUMMARY = "What to remember"
NO_SLIDES = re.compile(r"^Exercises?$|^In vLLM and SGLang$|[Tt]he challenge of part")
API_ROW = re.compile(r"<tr>\s*<td[^>]*><code>")
FOR_A_READER = re.compile(r"^\(|\bcells?\b|\bfolded\b|\btried yours\b|\b[Bb]elow\b")
CHECK = re.compile(r'today\.check\(\s*"(\w+)"')
MOST_ROWS, MOST_OF_A_TABLE = 8, 100  # rows, and words
FEW_WORDS, MOST_OF_A_SETTING = 8, 60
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
    title = Slide(
        "title", f"<h1>{main[0].heading.shown.inside}</h1>", 15, above=translate(day.part)
    )
    objectives = bullets([inline(each) for each in lecture["objectives"]])
    slides = [title, Slide("objectives", objectives, 45, translate("After this lecture, you can"))]
    for section in main:
        slides += _section(day, section, vote, title if section is main[0] else None)
    slides += [_summary(sections[end]), _homework(main)]
    more = [slide for section in further for slide in _section(day, section, vote, None)]
    return slides + [replace(slide, is_further=True) for slide in more]


def _section(day: Day, section: Section, vote: Vote, title: Slide | None) -> list[Slide]:
    """`title` takes the first notes of the opening."""
    if NO_SLIDES.search(section.name):
        return []
    items, heading = section.items, section.heading.shown.inside
    for at, item in enumerate(items):
        if item.passage and item.passage.kind == "h3" and not section.name.startswith(YOU_WRITE):
            heading = (section.heading if item.is_task else item.passage).shown.inside
        item.slides = [vote.asked()] if item is vote.asking else _slides_of(day, items, at, vote)
        if item is vote.answering:
            item.slides.insert(0, vote.answered())
        for slide in item.slides:
            slide.heading = slide.heading or heading
    is_bare = not any(item.slides or item.is_task for item in items)
    if is_bare and not (title or section.name.startswith(FURTHER)):
        prose = [(item, item.paragraph) for item in items if item.paragraph]
        for item, paragraph in prose[:3]:
            item.slides = [Slide("point", paragraph.first_words(), 0, heading)]
    _give_notes(items, title)
    slides = [slide for item in items for slide in item.slides]
    for first, second in pairwise(slides):
        if second.above and (first.below in second.above or second.above in first.below):
            first.below = ""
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
        slides = [table_slide(passage.shown.html, passage.english.html)]
    elif passage.asks and "vote" not in item.tags:
        return _question(passage, items[at - 1].passage if at else None)
    else:
        return [Slide("point", html, 0, length=n) for html, n in passage.definitions(day)]
    if slides and (last := slides[-1]).kind in ("formula", "table", "printed"):
        _explain(last, items, at, vote)
        if last.kind == "printed" and not _speaks_for_itself(
            last, items[at - 1], items[at + 1 :], vote
        ):
            slides.pop()
    return slides


def _question(passage: Passage, before: Passage | None) -> list[Slide]:
    """It takes the block before, if its own says little. A label such as "Where?" is left out."""
    setting, question = passage.question()
    lead, asked = map(words, passage.in_english.question())
    if not lead and asked < FEW_WORDS:
        return []
    is_a_setting = before and before.kind in ("paragraph", "bullet_list") and not before.asks
    if (
        before
        and is_a_setting
        and lead < FEW_WORDS
        and words(before.english.html) <= MOST_OF_A_SETTING
    ):
        setting = before.shown.html + setting
    body, room = f"<p>{question}</p>", MOST_OF_A_SETTING - lead
    return [Slide("question", body, SECONDS_TO_THINK, above=setting, room=room)]


def _explain(slide: Slide, items: list[Item], at: int, vote: Vote) -> None:
    """A figure has a title. Anything else takes the chapter's words from before it and after it."""
    is_short = slide.rows <= (10 if slide.kind == "printed" else 7)
    if at and (before := items[at - 1].paragraph) and slide.rows <= 12:
        slide.above = before.last_words() if _is_for_a_room(before.in_english.last_words()) else ""
    if items[at + 1 :] and (after := items[at + 1].paragraph) and is_short:
        only_leads_on = len(after.english.sentences) < 3 and _leads_in(items, at + 1)
        is_held_back = items[at + 1] is vote.answering
        if _is_for_a_room(after.in_english.first_words()) and not (only_leads_on or is_held_back):
            slide.below = after.first_words()
    slide.room = 30 * (slide.rows <= (7 if slide.kind == "printed" else 5))


def _is_for_a_room(sentence: str) -> bool:
    return not FOR_A_READER.search(sentence)


def _speaks_for_itself(slide: Slide, before: Item, after: list[Item], vote: Vote) -> bool:
    """A line or two of output means little, unless it answers a question or has its explanation."""
    asks = before.paragraph and before.paragraph.asks
    is_announced = before.paragraph and before.paragraph.english.inside.endswith(":")
    is_evidence = bool(after) and after[0] is vote.answering
    is_explained = slide.above and (slide.below or slide.rows > 2)
    return bool(asks or is_announced or is_evidence or is_explained or slide.rows > 12)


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
    return Slide("homework", f"<table>{rows}</table>", 30, translate("To do after the lecture"))
