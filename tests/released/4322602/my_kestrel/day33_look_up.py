from collections.abc import Sequence
import numpy as np


LONGEST = 16  # tokens of a match. A longer one would seldom choose another place


def look_up(tokens: Sequence[int], count: int) -> list[int]:
    """What followed the longest earlier match of the last tokens; of equal matches, the latest.

    A short match is often chance. One token does not count, and n tokens give n guesses at most.
    """
    ids, length = np.array(tokens), 0
    ends = np.arange(len(ids) - 1)  # of the earlier places that match so far
    while length < min(LONGEST, len(ids)):
        longer = ends[(ends >= length) & (ids[ends - length] == ids[-1 - length])]
        if not len(longer):
            break
        ends, length = longer, length + 1
    return ids[ends[-1] + 1 :][: min(count, length)].tolist() if length > 1 else []
