"""A lecture's vote: the chapter's opening question, asked once and shown again with its answer."""

from dataclasses import dataclass

from nbformat import NotebookNode

from tools.book.slides.passages import Passage
from tools.book.slides.slide import Slide
from tools.book.slides.text import inline, words
from tools.book.slides.words import say

MOST_WORDS = 95  # that set the question
SECONDS_TO_VOTE, SECONDS_TO_ANSWER = 90, 30


@dataclass(frozen=True)
class Vote:
    setting: list[Passage]  # the blocks before the question's own
    passage: Passage
    options: list[str]
    right: int
    answer: str

    def asked(self) -> Slide:
        lead, question = self.passage.question()
        setting = "".join(each.shown.html for each in self.setting) + (lead and f"<p>{lead}</p>")
        body = f'<div class="setting">{setting}</div>{self._ballot(question, marked=False)}'
        note = say("Take the vote, and write down the counts. A later slide gives the answer.")
        return Slide("vote", body, SECONDS_TO_VOTE, say("Vote"), notes=[f"<p>{note}</p>"])

    def answered(self) -> Slide:
        answer = f"<b>{chr(ord('A') + self.right)}.</b> {self.answer}"
        ballot = self._ballot(self.passage.question()[1], marked=True)
        body = f'{ballot}<p class="answer fragment">{answer}</p>'
        note = say("Ask who would now vote otherwise. The next key shows the answer.")
        notes = [f"<p>{note}</p><p>{answer}</p>"]
        return Slide("verdict", body, SECONDS_TO_ANSWER, say("Back to the vote"), notes=notes)

    def _ballot(self, question: str, marked: bool) -> str:
        options = "".join(
            f'<li class="right">{text}</li>' if marked and at == self.right else f"<li>{text}</li>"
            for at, text in enumerate(self.options)
        )
        return f'<p class="asked">{question}</p><ol class="options">{options}</ol>'


def vote_of(passages: list[Passage], lecture: NotebookNode) -> Vote:
    """From the blocks of the cell that is tagged `vote`, and the notebook's metadata."""
    if not (asking := [at for at, passage in enumerate(passages) if passage.asks]):
        raise ValueError(
            "A chapter needs a cell with the tag `vote`, and a question in bold there."
        )
    start = at = asking[-1]
    room = MOST_WORDS - words(Passage(*[passages[at].english] * 2).question()[0])
    while start and (room := room - words(passages[start - 1].english.html)) >= 0:
        start -= 1
    options = [inline(option) for option in lecture["options"]]
    return Vote(
        passages[start:at], passages[at], options, lecture["right"], inline(lecture["answer"])
    )
