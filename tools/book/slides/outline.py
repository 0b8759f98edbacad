"""The rules that turn a chapter into a list of slides. `docs/chapters.md` has them in words."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from nbformat import NotebookNode

from kestrel.course.grading.chapters import FURTHER
from kestrel.course.manifest import Day
from tools.book.slides.exhibits import exhibits, table_slide
from tools.book.slides.passages import Passage
from tools.book.slides.slide import Slide, bullets
from tools.book.slides.text import blocks, inline, plain, words
from tools.book.slides.vote import Vote, vote_of
from tools.book.slides.words import say

SUMMARY, EXERCISES, YOU_WRITE = "What to remember", "Exercises", "You write"
LEAD_IN = re.compile(r"<strong>[^<]*\.</strong>")  # such as "**On paper.**", which sets a task
API_ROW = re.compile(r"<tr>\s*<td[^>]*><code>")
MOST_WORDS, MOST_BULLETS, MOST_OF_A_CAPTION = 60, 3, 30
MOST_ROWS, MOST_OF_A_TABLE = 8, 100
SECONDS_TO_THINK, SECONDS_A_POINT = 45, 15


@dataclass
class Item:
    """A block of prose, or a code cell."""

    cell: NotebookNode  # as it is shown
    tags: list[str]
    passage: Passage | None = None
    is_task: bool = False  # it is, or belongs to, an exercise
    slides: list[Slide] = field(default_factory=list)

    @property
    def paragraph(self) -> Passage | None:
        is_prose = self.passage and self.passage.kind == "paragraph" and not self.is_task
        return self.passage if is_prose else None


@dataclass
class Section:
    heading: Passage
    items: list[Item] = field(default_factory=list)

    @property
    def name(self) -> str:
        return plain(self.heading.english.inside)


def outline(day: Day, english: NotebookNode, shown: NotebookNode) -> list[Slide]:
    """`shown` is the chapter in the edition's language, with its outputs.

    The lecture ends at the summary. The sections marked "Going further" stand after it.
    """
    sections = list(_sections(english, shown))
    end = [section.name for section in sections].index(SUMMARY)
    main = [section for section in sections[:end] if not section.name.startswith(FURTHER)]
    further = [section for section in sections[:end] if section.name.startswith(FURTHER)]
    lecture = shown.metadata["lecture"]
    asking = [x.passage for each in main for x in each.items if x.passage and "vote" in x.tags]
    vote = vote_of(asking, lecture)
    objectives = bullets([inline(each) for each in lecture["objectives"]])
    slides = [
        Slide("title", f"<h1>{main[0].heading.shown.inside}</h1>", 15, above=say(day.part)),
        Slide("points", objectives, 45, say("After this lecture, you can")),
    ]
    for section in main:
        slides += _section(day, section, vote, slides[0] if section is main[0] else None)
    slides += [_summary(sections[end]), *_homework(main)]
    more = [slide for section in further for slide in _section(day, section, vote, None)]
    return slides + [replace(slide, is_further=True) for slide in more]


def _sections(english: NotebookNode, shown: NotebookNode) -> Iterator[Section]:
    cells, section, is_task = {cell.id: cell for cell in shown.cells}, None, False
    for original in english.cells:
        cell, tags = cells[original.id], original.metadata.get("tags", [])
        if cell.cell_type == "code":
            assert section, "a chapter starts with its title"
            section.items.append(Item(cell, tags, is_task="exercise" in tags))
            is_task &= "exercise" not in tags
            continue
        for pair in zip(blocks(original.source), blocks(cell.source), strict=True):
            passage = Passage(*pair)
            if passage.kind in ("h1", "h2", "h3"):
                is_task = passage.english.inside.startswith((YOU_WRITE, EXERCISES))
            elif passage.kind == "paragraph" and LEAD_IN.match(passage.english.inside):
                is_task |= _is_before_an_exercise(english, original)
            if passage.kind in ("h1", "h2"):
                yield from [section] if section else []
                section = Section(passage)
            elif section:
                section.items.append(Item(cell, tags, passage, is_task))
    yield from [section] if section else []


def _is_before_an_exercise(notebook: NotebookNode, cell: NotebookNode) -> bool:
    after = notebook.cells[notebook.cells.index(cell) + 1 :][:1]
    return any("exercise" in each.metadata.get("tags", []) for each in after)


def _section(day: Day, section: Section, vote: Vote, title: Slide | None) -> list[Slide]:
    """`title` takes the notes of the opening, which has no heading of its own."""
    if section.name == EXERCISES:
        items = [item for item in section.items[:1] if "vote-answer" in item.tags]
    else:
        items = section.items
    heading = section.heading.shown.inside
    for before, item, after in zip([None, *items], items, [*items[1:], None], strict=False):
        if item.passage and item.passage.kind == "h3" and not item.is_task:
            heading = item.passage.shown.inside
        item.slides = _slides_of(day, item, before, after, vote)
        if "vote-answer" in item.tags and not (before and before.cell is item.cell):
            item.slides.insert(0, vote.answered())
        for slide in item.slides:
            slide.heading = slide.heading or heading
    if not title and not any(item.slides for item in items):
        for item in [each for each in items if each.paragraph][:MOST_BULLETS]:
            assert item.paragraph
            item.slides = [Slide("point", item.paragraph.first_words(), 0, heading)]
    _give_notes(items, title)
    return _gathered([slide for item in items for slide in item.slides])


def _slides_of(
    day: Day, item: Item, before: Item | None, after: Item | None, vote: Vote
) -> list[Slide]:
    passage = item.passage
    if passage is vote.passage:
        return [vote.asked()]
    if "no-slide" in item.tags or any(passage is each for each in vote.setting):
        return []
    if passage is None:
        is_hidden = item.is_task or "set-up" in item.tags or "begin(" in item.cell.source
        slides = [] if is_hidden else exhibits(item.cell)
    elif passage.kind == "math_block":
        slides = [Slide("formula", passage.shown.html, SECONDS_A_POINT)]
    elif passage.kind == "table" and _is_for_a_slide(passage.english.html, item.is_task):
        slides = [table_slide(passage.shown.html)]
    elif item.is_task:
        return []
    else:
        slides = [Slide("point", html, 0, length=n) for html, n in passage.definitions(day)]
        if passage.asks and "vote" not in item.tags:
            setting, question = passage.question()
            slides = [Slide("question", f"<p>{question}</p>", SECONDS_TO_THINK, above=setting)]
        return slides
    for slide in slides:  # a figure has a title, and the others need the chapter's words
        if slide.kind in ("formula", "table", "printed"):
            if before and before.paragraph and slide is slides[0]:
                slide.above = before.paragraph.last_words()
            if after and after.paragraph and slide is slides[-1]:
                slide.below = after.paragraph.first_words()
    return slides


def _is_for_a_slide(table: str, is_task: bool) -> bool:
    """Not one that is long, or lists what an exercise may call."""
    is_small = table.count("<tr") <= MOST_ROWS and words(table) <= MOST_OF_A_TABLE
    return is_small and not (is_task or len(API_ROW.findall(table)) > 1)


def _give_notes(items: list[Item], latest: Slide | None) -> None:
    """Prose goes to the slide that it makes, or introduces, or else to the one that it follows."""
    for at, item in enumerate(items):
        latest = item.slides[-1] if item.slides else latest
        if item.is_task or not item.passage or item.passage.kind in ("h3", "math_block"):
            continue
        coming = next((each.slides[0] for each in items[at:] if each.slides), None)
        leads_in = at > 0 and items[at - 1].passage and not all(x.passage for x in items[at:][:2])
        if slide := (coming or latest) if item.slides or leads_in else (latest or coming):
            slide.notes.append(item.passage.shown.html)
            slide.spoken += words(item.passage.english.html)


def _gathered(slides: list[Slide]) -> list[Slide]:
    """Points that follow one another share a slide. A lone one goes below a figure, if it can."""
    groups: list[list[Slide]] = []
    for slide in slides:
        last = groups[-1] if groups else []
        goes_on = (
            last and last[0].kind == slide.kind == "point" and last[0].heading == slide.heading
        )
        fits = len(last) < MOST_BULLETS and sum(x.length for x in [*last, slide]) <= MOST_WORDS
        if goes_on and fits:
            last.append(slide)
        else:
            groups.append([slide])
    gathered = []
    for at, group in enumerate(groups):
        if (first := group[0]).kind != "point":
            gathered.append(first)
            continue
        beside = [each[0] for each in groups[max(at - 1, 0) : at + 2]]
        beside = [slide for slide in beside if slide.heading == first.heading]
        new = [x.body for x in group if not any(x.body in y.above + y.below for y in beside)]
        bare = [slide for slide in beside if slide.kind == "figure" and not slide.below]
        if not new:
            home = next(slide for slide in beside if slide.above or slide.below)
        elif bare and len(group) == 1 and first.length <= MOST_OF_A_CAPTION:
            (home := bare[0]).below = first.body
        else:
            gathered.append(home := Slide("points", bullets(new), 0, first.heading))
        notes = [note for slide in group for note in slide.notes]
        is_behind = any(home is slide for slide in gathered)
        home.notes = home.notes + notes if is_behind else notes + home.notes
        home.spoken += sum(slide.spoken for slide in group)
        home.seconds = max(home.seconds, SECONDS_A_POINT)
    return gathered


def _summary(section: Section) -> Slide:
    passages = [item.passage for item in section.items if item.passage]
    points = next(each for each in passages if each.kind in ("bullet_list", "table"))
    notes = [each.shown.html for each in passages]
    spoken = words(*(each.english.html for each in passages))
    heading = section.heading.shown.inside
    return Slide("summary", points.shown.html, 0, heading, notes=notes, spoken=spoken)


def _homework(main: list[Section]) -> list[Slide]:
    """The names of the main path's exercises, as the page and the grader have them."""
    cells = (item.cell for section in main for item in section.items if "exercise" in item.tags)
    names = [name for cell in cells for name in re.findall(r'today\.check\("(\w+)"', cell.source)]
    body = bullets([f"<code>{name}</code>" for name in names])
    return [Slide("homework", body, 30, say("Exercises to do after the lecture"))]
