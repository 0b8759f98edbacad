"""Apply to a prompt the changes that its reply makes while copying it (appendix 33).

A reply that renames a variable stops matching the prompt at every use of the name. After the first,
it matches the edited prompt instead.
"""

from collections.abc import Sequence

ANCHOR = 4  # tokens that must match before a change
WIDEST = 6  # tokens that a change may take out, or put in


class EditedPrompt:
    """Each token is held as one character, so that `str` does the searching and replacing."""

    def __init__(self, prompt: Sequence[int]) -> None:
        self.text = _as_text(prompt)
        self.tokens: list[int] = []  # the same text, or nothing until there is a change
        self.changed_at = -len(prompt)  # the reply's length at the last change
        self.followed = 0  # tokens of the reply

    def follow(self, reply: Sequence[int]) -> None:
        for end in range(self.followed + 1, len(reply) + 1):
            self._look_back(reply, end)
        self.followed = len(reply)

    def _look_back(self, reply: Sequence[int], end: int) -> None:
        """A change is seen when the reply has matched the prompt, has left it for a few tokens,
        and with the token before `end` has come back to it."""
        tail = _as_text(reply[max(end - ANCHOR - WIDEST - 1, 0) : end])
        matched = (n for n in range(len(tail), ANCHOR - 1, -1) if tail[n - ANCHOR : n] in self.text)
        if (left := next(matched, len(tail))) == len(tail):
            return
        anchor = next(tail[n:left] for n in range(left) if tail[n:left] in self.text)
        (before, _, rest), new = self.text.partition(anchor), tail[left:-1]
        if (back := rest.find(tail[-1], 0, WIDEST + 1)) >= 0:
            old, rest = rest[:back], rest[back:]
            self.text = before + anchor + new + (rest.replace(old, new) if old and new else rest)
            self.tokens, self.changed_at = list(map(ord, self.text)), end


def _as_text(tokens: Sequence[int]) -> str:
    return "".join(map(chr, tokens))
