"""A lecture's vote: the chapter's opening question, asked once and shown again with its answer."""

from dataclasses import dataclass

from nbformat import NotebookNode

from kestrel.course.language.speaking import translate
from tools.book.slides.passages import Passage
from tools.book.slides.sections import Item
from tools.book.slides.slide import Slide
from tools.book.slides.text import inline, words

MOST_WORDS, ENOUGH_WORDS = 95, 20  # that set the question. Only a chapter's opening takes more
SECONDS_TO_VOTE, SECONDS_TO_ANSWER = 90, 30


@dataclass(frozen=True)
class Vote:
    setting: list[Item]  # the blocks before the question's own
    asking: Item
    passage: Passage  # of `asking`
    answering: Item
    options: list[str]
    right: int
    answer: str

    def asked(self) -> Slide:
        lead, question = self.passage.question()
        setting = "".join(each.passage.shown.html for each in self.setting if each.passage)
        setting += lead and f"<p>{lead}</p>"
        body = f'<div class="setting">{setting}</div>{self._ballot(question, marked=False)}'
        note = translate(
            "Take the vote, and write down the counts. A later slide gives the answer."
        )
        return Slide("vote", body, SECONDS_TO_VOTE, translate("Vote"), notes=[f"<p>{note}</p>"])

    def answered(self) -> Slide:
        answer = f"<b>{chr(ord('A') + self.right)}.</b> {self.answer}"
        ballot = self._ballot(self.passage.question()[1], marked=True)
        body = f'{ballot}<p class="answer fragment">{answer}</p>'
        note = translate("Ask who would now vote otherwise. The next key shows the answer.")
        notes = [f"<p>{note}</p><p>{answer}</p>"]
        return Slide("verdict", body, SECONDS_TO_ANSWER, translate("Back to the vote"), notes=notes)

    def _ballot(self, question: str, marked: bool) -> str:
        options = "".join(
            f'<li class="right">{text}</li>' if marked and at == self.right else f"<li>{text}</li>"
            for at, text in enumerate(self.options)
        )
        return f'<p class="asked">{question}</p><ol class="options">{options}</ol>'


def vote_of(items: list[Item], lecture: NotebookNode) -> Vote:
    """From the cells that are tagged `vote` and `vote-answer`, and the notebook's metadata."""
    cell = [(item, item.passage) for item in items if item.passage and "vote" in item.tags]
    asking = [at for at, (_, passage) in enumerate(cell) if passage.asks]
    answering = next((item for item in items if "vote-answer" in item.tags), None)
    if not (asking and answering):
        raise ValueError(
            "Tag a cell with a question in bold `vote`, and a later one `vote-answer`."
        )
    start = at = asking[-1]
    item, passage = cell[at]
    lead = words(passage.in_english.question()[0])
    room = MOST_WORDS - lead if lead < ENOUGH_WORDS or item.cell is items[0].cell else 0
    while start and (room := room - words(cell[start - 1][1].english.html)) >= 0:
        start -= 1
    setting = [each for each, _ in cell[start:at]]
    options, answer = [inline(x) for x in lecture["options"]], inline(lecture["answer"])
    return Vote(setting, item, passage, answering, options, lecture["right"], answer)
