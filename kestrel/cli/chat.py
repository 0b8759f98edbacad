"""`kestrel chat`: a conversation at the terminal."""

import itertools
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import kestrel
from kestrel.cli.shell import Mine, app, new_llm, notes, with_engine_flags

if TYPE_CHECKING:
    from kestrel import LLM, SamplingParams


@app.command()
@with_engine_flags
def chat(
    options: dict[str, Any],
    system: Annotated[str | None, Option(help="A system prompt.")] = None,
    max_tokens: Annotated[int, Option(help="The longest reply.")] = 256,
    temperature: Annotated[float, Option(help="0 always takes the likeliest token.")] = 0.0,
    top_k: Annotated[int, Option(help="Sample among this many tokens; 0 for all.")] = 0,
    top_p: Annotated[float, Option(help="Sample within this much probability.")] = 1.0,
    seed: Annotated[int | None, Option(help="Makes sampling repeatable.")] = None,
    mine: Mine = False,
) -> None:
    """Talk to a model. Ctrl-C stops a reply, /clear starts afresh, and /exit or Ctrl-D leaves."""
    params = kestrel.SamplingParams(
        max_tokens=max_tokens, temperature=temperature, top_k=top_k, top_p=top_p, seed=seed
    )
    opening = [{"role": "system", "content": system}] if system is not None else []
    with new_llm(options, mine) as llm:
        history = opening
        for line in _lines():
            if line == "/clear":
                history = opening
                continue
            asked = [*history, {"role": "user", "content": line}]
            try:
                history = [*asked, {"role": "assistant", "content": _reply(llm, asked, params)}]
            except ValueError as error:
                notes.print(f"{error} (/clear starts a new conversation.)", style="red")
            except KeyboardInterrupt:
                notes.print("\nStopped. That turn is left out of the conversation.", style="dim")


def _lines() -> Iterator[str]:
    if sys.stdin.isatty():
        typed = (input("> ") for _ in itertools.count())
    else:
        typed = (line for line in sys.stdin)
    try:
        for raw in typed:
            if (line := raw.lstrip("\ufeff").strip()) == "/exit":
                return
            if line:
                yield line
    except EOFError:
        print()


def _reply(llm: "LLM", messages: list[dict[str, str]], params: "SamplingParams") -> str:
    with closing(llm.stream(messages, params)) as pieces:
        for piece in pieces:
            # A model can write escape codes, which a terminal would obey.
            plain = (c for c in piece.text if c in "\n\t" or unicodedata.category(c) != "Cc")
            print("".join(plain), end="", flush=True)
    print(flush=True)
    result = piece.result
    assert result is not None
    notes.print(
        f"[{result.cached_tokens:,} of {result.prompt_tokens:,} prompt tokens reused, "
        f"first token after {result.first_token_seconds * 1000:,.0f} ms"
        + (", cut off at the length limit]" if result.finish_reason == "length" else "]"),
        style="dim",
    )
    return result.text
