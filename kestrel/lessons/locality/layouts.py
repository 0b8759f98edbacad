"""Lay records out as AoS, as SoA, or as anything between (day 4)."""

import numpy as np

from kestrel.lessons.locality.lines import LINE, addresses_of, count_lines


def in_blocks(records: np.ndarray, width: int) -> np.ndarray:
    """Copy [record][field] to [block][field][record in its block], `width` records a block.

    A width of 1 is an array of structures. A width of len(records) is a structure of arrays.
    """
    count, fields = records.shape
    if width < 1 or count % width:
        raise ValueError(f"A block's width must divide the {count:,} records; {width} does not.")
    return records.reshape(-1, width, fields).transpose(0, 2, 1).copy()


def field_addresses(count: int, fields: int, width: int) -> np.ndarray:
    """[record][field]: where each float32 lies once `in_blocks` has moved it."""
    blocks = in_blocks(np.empty((count, fields), np.float32), width)
    return addresses_of(blocks).transpose(0, 2, 1).reshape(count, fields)


def fetched_per_useful_byte(wanted: np.ndarray) -> float:
    """For a loop that wants the float32 at each of these addresses, and fetches a line once."""
    return count_lines(wanted, itemsize=4) * LINE / (4 * wanted.size)
