"""Progress bars that show only where somebody is watching (day 1)."""

import sys
from typing import Any

from tqdm import tqdm


def is_watched() -> bool:
    """In a terminal or a notebook. In a redirected log, each redrawing would be one more line."""
    return sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")


class Bar(tqdm):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["disable"] = options.get("disable") or not is_watched()
        options["position"] = 0  # a notebook cannot move the cursor up to a second bar
        super().__init__(*arguments, **options)
