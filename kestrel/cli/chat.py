"""`kestrel chat`: a conversation at the terminal, or a single answer."""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

import kestrel
from kestrel.cli._conversation import Conversation, Message
from kestrel.cli.shell import Mine, app, new_llm, notes, printable, with_engine_flags

if TYPE_CHECKING:
    from kestrel import LLM, Result, SamplingParams

COMMANDS = {
    "/help": "Show this list.",
    "/clear": "Start a new conversation.",
    "/save": "FILE: Write the conversation to a file.",
    "/load": "FILE: Go on with a saved one. With --cache-dir, its KV is still there.",
    "/why": "Say where the last prompt's KV came from, and why no more was reused.",
    "/exit": "Leave. So does Ctrl-D.",
}
KEYS = "Ctrl-C stops a reply or drops a line. Alt-Enter starts a new line. A paste is one turn."
COMMAND = re.compile(r"(/[a-zA-Z?]+)(?: +(.*))?")  # one line. A path such as /etc/hosts is text
UNDECODED = re.compile("[\udc80-\udcff]")  # how Python keeps a byte that it could not decode
MOST_PIPED = 20_000_000  # characters, with a prompt
OWN = "the model's"


@app.command()
@with_engine_flags
def chat(
    options: dict[str, Any],
    prompt: Annotated[
        str | None, Argument(help="Answer this, with any piped text after it, and leave.")
    ] = None,
    system: Annotated[str | None, Option(help="A system prompt.")] = None,
    max_tokens: Annotated[int | None, Option(help="The longest reply.", show_default=OWN)] = None,
    temperature: Annotated[
        float | None, Option(help="0 always takes the likeliest token.", show_default=OWN)
    ] = None,
    top_k: Annotated[
        int | None, Option(help="Sample among this many tokens; 0 for all.", show_default=OWN)
    ] = None,
    top_p: Annotated[
        float | None, Option(help="Sample within this much probability.", show_default=OWN)
    ] = None,
    seed: Annotated[int | None, Option(help="Makes sampling repeatable.")] = None,
    mine: Mine = False,
) -> None:
    """Talk to a model. /help lists the commands. Piped lines with no PROMPT are a turn each."""
    from kestrel.engine.params import model_defaults

    flags = {"max_tokens": max_tokens, "temperature": temperature, "top_k": top_k, "top_p": top_p}
    given: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
    kestrel.SamplingParams(**given)  # a bad one is refused before the model is loaded
    opening = [{"role": "system", "content": system}] if system is not None else []
    if not sys.stdin.isatty():
        sys.stdin.reconfigure(errors="surrogateescape", newline=None)  # type: ignore[union-attr]
    question = None if prompt is None else _with_piped_text(prompt)
    with new_llm(options, mine) as llm:
        unstated: dict[str, Any] = {
            "max_tokens": llm.engine.max_len,
            "temperature": 0,
            "seed": seed,
        }
        params = kestrel.SamplingParams(**unstated | model_defaults(llm.tokenizer.folder) | given)
        talk = Talk(llm, params, opening, Conversation(opening))
        if question is not None:
            talk.say(question)
        elif sys.stdin.isatty():
            from kestrel.cli._keyboard import typed_turns

            notes.print("/help lists the commands.", style="dim")
            talk.converse(typed_turns(COMMANDS), at_terminal=True)
        elif not talk.converse(sys.stdin, at_terminal=False):
            raise Exit(1)


def _with_piped_text(prompt: str) -> str:
    piped = "" if sys.stdin.isatty() else sys.stdin.read(MOST_PIPED + 1).lstrip("\ufeff")
    if len(piped) > MOST_PIPED:
        raise ValueError(f"The piped input has over {MOST_PIPED:,} characters.")
    if not (text := f"{prompt}\n\n{piped}".strip()):
        raise ValueError("The prompt is empty.")
    return text


@dataclass
class Talk:
    llm: "LLM"
    params: "SamplingParams"
    opening: list[Message]  # of each new conversation. A loaded one has its own
    conversation: Conversation
    last: "Result | None" = None

    def converse(self, turns: Iterable[str], at_terminal: bool) -> bool:
        """Return whether every turn was answered. In a pipe, only /clear and /exit are commands."""
        answered = True
        for text in filter(None, (turn.lstrip("\ufeff").strip() for turn in turns)):
            command = (
                COMMAND.fullmatch(text) if at_terminal or text in ("/clear", "/exit") else None
            )
            try:
                if not command:
                    self.say(text)
                elif command[1].lower() in ("/exit", "/quit", "/bye"):
                    break
                else:
                    self.obey(command[1].lower(), command[2] or "")
            except ValueError as error:
                notes.print(str(error), style="red")
                answered = False
            except KeyboardInterrupt:
                notes.print("\nStopped. That turn is left out of the conversation.", style="dim")
                answered = False
        return answered

    def say(self, text: str) -> None:
        """A turn that fails changes nothing."""
        if UNDECODED.search(text):
            raise ValueError("The input is not UTF-8 text.")
        talk = self.conversation
        first = talk.first_that_fits(self.llm, text, self.params.max_tokens)
        self.last = self._reply(talk.asking(text, first))
        if first > talk.first:
            said = f"The context was full. The model no longer sees turns 1 to {first // 2}."
            notes.print(said, style="yellow")
        talk.add(text, self.last.text, first)

    def obey(self, command: str, rest: str) -> None:
        path = Path(os.path.expanduser(rest.strip("\"'")))
        if command in ("/save", "/load") and not path.name:
            raise ValueError(f"Name a file, as in: {command} chat.json")
        if command == "/clear":
            self.conversation = Conversation(self.opening)
        elif command == "/save":
            self.conversation.save(path)
            self.llm.flush()
            notes.print(f"Saved in {path}.")
        elif command == "/load":
            self.conversation = Conversation.load(path)
            notes.print(f"Loaded {path}, up to turn {len(self.conversation.turns) // 2}.")
        elif command == "/why":
            notes.print(self._why())
        elif command in ("/help", "/?"):
            notes.print("".join(f"{name:<8}{does}\n" for name, does in COMMANDS.items()) + KEYS)
        else:
            raise ValueError(f"There is no command {command}. /help lists them.")

    def _why(self) -> str:
        if not self.last:
            return "Nothing has been sent yet."
        r = self.last.reuse
        return f"Tokens from memory: {r.memory:,}; disk: {r.disk:,}; shared: {r.shared:,}. {r.why}"

    def _reply(self, messages: list[Message]) -> "Result":
        with closing(self.llm.stream(messages, self.params)) as pieces:
            for piece in pieces:
                print(printable(piece.text), end="", flush=True)
        print(flush=True)
        result = piece.result
        assert result is not None
        notes.print(
            f"[{result.cached_tokens:,} of {result.prompt_tokens:,} prompt tokens reused, "
            f"first token after {result.first_token_seconds * 1000:,.0f} ms]",
            style="dim",
        )
        if result.finish_reason == "length":
            full = result.prompt_tokens + len(result.token_ids) >= self.llm.engine.max_len
            why = "The context is full." if full else "For a longer one, raise --max-tokens."
            notes.print(f"The reply was cut off at the length limit. {why}", style="yellow")
        return result
