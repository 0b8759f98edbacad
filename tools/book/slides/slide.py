"""One slide, and the time that it takes."""

from dataclasses import dataclass, field
from math import ceil

from tools.minutes import WORDS_A_MINUTE


@dataclass
class Slide:
    kind: str  # its class in the style sheet
    body: str
    seconds: float  # to look at it, or to think, apart from what the lecturer says
    heading: str = ""
    above: str = ""  # a sentence over the body
    below: str = ""
    notes: list[str] = field(default_factory=list)
    spoken: int = 0  # the words of the notes, in English
    rows: int = 0  # of code, or of a table
    room: int = 0  # for how many more words, above it and below it
    length: int = 0  # the words of a point, in English
    is_further: bool = False

    @property
    def time(self) -> int:
        """In seconds, rounded up to a quarter of a minute."""
        return 15 * ceil((self.seconds + 60 * self.spoken / WORDS_A_MINUTE) / 15)


def bullets(items: list[str], tag: str = "ul") -> str:
    return f"<{tag}>{''.join(f'<li>{item}</li>' for item in items)}</{tag}>"
