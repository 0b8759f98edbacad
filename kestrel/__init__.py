"""Kestrel: the inference engine that the book builds.

What this module exports is the stable interface. docs/api.md says how far that promise goes.
"""

from typing import TYPE_CHECKING, Any

from kestrel.base._lazy import export

if TYPE_CHECKING:
    from kestrel.engine.params import SamplingParams
    from kestrel.engine.request import Result
    from kestrel.llm import LLM, Piece
    from kestrel.parts import Parts

__version__ = "0.1.0"
__all__ = ["LLM", "Parts", "Piece", "Result", "SamplingParams"]

_HOMES = {
    "LLM": "llm",
    "Piece": "llm",
    "Parts": "parts",
    "Result": "engine.request",
    "SamplingParams": "engine.params",
}


def __getattr__(name: str) -> Any:
    """Import on first use: the early chapters and `kestrel --help` need not wait for PyTorch."""
    return export(__name__, _HOMES, name)
