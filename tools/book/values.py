"""Write out a chapter's small values. Its kernel imports this, so it needs no nbformat."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from kestrel.course.page.cells import rebuilt

KINDS = int, float, str, list, tuple, dict
LONGEST = 1000  # characters


def written(names: list[str], values: Mapping[str, Any]) -> str:
    """As JSON, each of these values that a short `repr` rebuilds."""
    found = {}
    for name in values.keys() & names:
        home = type(value := values[name]).__module__
        if isinstance(value, KINDS) or (is_dataclass(value) and home.startswith("kestrel.")):
            with suppress(Exception), np.printoptions(legacy="1.25"):  # it may hold anything
                text = f"{home}:{value!r}"
                may_hold_a_path = os.sep in text  # of the machine that builds the book
                if len(text) < LONGEST and not may_hold_a_path and rebuilt(text) == value:
                    found[name] = text
    return json.dumps(found, sort_keys=True)
