"""The teaching kit: what the chapters use to show, draw and check."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kestrel.course.display.knobs import Knobs
    from kestrel.course.display.picture import table
    from kestrel.course.display.source import show
    from kestrel.course.reader.my_kestrel import my_engine, my_server
    from kestrel.course.reader.today import begin

__all__ = ["Knobs", "begin", "my_engine", "my_server", "show", "table"]

_HOMES = {
    "Knobs": "display.knobs",
    "begin": "reader.today",
    "my_engine": "reader.my_kestrel",
    "my_server": "reader.my_kestrel",
    "show": "display.source",
    "table": "display.picture",
}


def __getattr__(name: str) -> Any:
    """Import on first use: checking an answer needs no notebook."""
    if name not in _HOMES:
        raise AttributeError(f"module 'kestrel.course' has no attribute {name!r}")
    return getattr(import_module(f"kestrel.course.{_HOMES[name]}"), name)
