"""Watch a reader's code run, line by line."""

import sys
from collections.abc import Callable
from typing import Any


def watched(trace: Callable[..., Any], function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` with `trace` as Python's tracer. Then put back the one from before."""
    before = sys.gettrace()
    sys.settrace(trace)
    try:
        return function(*arguments)
    finally:
        sys.settrace(before)
