"""An HTTP server that speaks OpenAI's and Anthropic's protocols. docs/server.md is its manual."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kestrel.serve.server import Server

__all__ = ["Server"]


def __getattr__(name: str) -> Any:
    """Import on first use: writing a reply needs neither a web framework nor a model."""
    if name != "Server":
        raise AttributeError(f"module 'kestrel.serve' has no attribute {name!r}")
    from kestrel.serve.server import Server

    return Server
