"""Show code from where it really lives, so that the page cannot drift from the package."""

import inspect
import textwrap
import warnings
from pathlib import Path
from typing import Any

from IPython.display import Markdown, display

from kestrel.course.checking.extract import plain
from kestrel.course.language.markdown import translate_markdown
from kestrel.course.manifest import PACKAGE


def listing(thing: Any, start: str | None = None, end: str | None = None) -> str:
    """As Markdown. `start` and `end` are text from the first and last lines wanted.

    A reader's notebook may be older than the package. If such a line has changed, more is listed.
    """
    lines, first = inspect.getsourcelines(plain(thing))

    def find(text: str, begin: int, otherwise: int) -> int:
        for index in range(begin, len(lines)):
            if text in lines[index]:
                return index
        warnings.warn(f"{text!r} is not in the source of {plain(thing).__name__}.", stacklevel=2)
        return otherwise

    top = find(start, 0, 0) if start else 0
    bottom = find(end, top, len(lines)) + 1 if end else None
    code = textwrap.dedent("".join(lines[top:bottom])).rstrip()
    path = Path(inspect.getfile(plain(thing)))
    name = path.relative_to(PACKAGE.parent) if path.is_relative_to(PACKAGE) else Path(path.name)
    return f"`{name.as_posix()}`, from line {max(first, 1) + top}:\n\n````python\n{code}\n````"


def show(
    *things: Any, start: str | None = None, end: str | None = None, folded: bool = False
) -> None:
    """Display functions, classes or modules, or the stretch of one from `start` to `end`.

    Code that answers an exercise is `folded`, so that nobody sees it by accident.
    """
    text = "\n\n".join(listing(thing, start, end) for thing in things)
    if folded:
        names = ", ".join(plain(thing).__name__ for thing in things)
        title = f"Our version of {names}. Try yours first."
        text = f"<details><summary>{title}</summary>\n\n{text}\n\n</details>"
    display(Markdown(translate_markdown(text)))
