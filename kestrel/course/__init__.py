"""The teaching kit: what the chapters use to show, draw and check."""

import sys
from typing import TYPE_CHECKING, Any

from kestrel.base._lazy import export
from kestrel.course.stop import make_stop_wait

if TYPE_CHECKING:
    from kestrel.course.display.knobs import Knobs
    from kestrel.course.display.picture import table
    from kestrel.course.display.source import show
    from kestrel.course.language.speaking import speak
    from kestrel.course.quiz.question import Question
    from kestrel.course.reader.my_kestrel import my_engine, my_server
    from kestrel.course.reader.today import begin

__all__ = ["Knobs", "Question", "begin", "my_engine", "my_server", "show", "speak", "table"]

_HOMES = {
    "Knobs": "display.knobs",
    "Question": "quiz.question",
    "begin": "reader.today",
    "my_engine": "reader.my_kestrel",
    "my_server": "reader.my_kestrel",
    "show": "display.source",
    "speak": "language.speaking",
    "table": "display.picture",
}

if "IPython" in sys.modules and (_shell := sys.modules["IPython"].get_ipython()):
    make_stop_wait(_shell)


def __getattr__(name: str) -> Any:
    """Import on first use: checking an answer needs no notebook."""
    return export(__name__, _HOMES, name)
