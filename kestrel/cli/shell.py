"""What the subcommands share: the app, its voice, and the flags that stand for `LLM`'s options."""

import functools
import inspect
import sys
import unicodedata
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import fields
from typing import Annotated, Any

import typer
from rich.console import Console

import kestrel
from kestrel.options import Options

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
notes = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

ENGINE_FLAGS = {each.name: each for each in fields(Options) if each.metadata}


def _print_version(asked: bool) -> None:
    if asked:
        print(f"kestrel {kestrel.__version__}")
        raise typer.Exit


@app.callback()
def about(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """The inference engine that the Kestrel book builds."""


Mine = Annotated[
    bool, typer.Option("--mine", help="Run your parts, from my_kestrel/ or MY_KESTREL.")
]
IgnoreField = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Accept this field of a request, and do nothing with it."),
]


def printable(text: str) -> str:
    """A model or a file can hold escape codes, which a terminal would obey."""
    return "".join(c for c in text if c in "\n\t" or unicodedata.category(c) != "Cc")


def new_llm(options: dict[str, Any], mine: bool) -> "kestrel.LLM":
    notes.print("Loading the model...", style="dim")
    if not mine:
        return kestrel.LLM(**options)
    from kestrel.course import my_engine

    with redirect_stdout(sys.stderr):  # stdout is for what the model says
        return my_engine(**options)


def with_engine_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags to a command. Its first argument gets those that were given, for `LLM`."""

    @functools.wraps(command, assigned=("__name__", "__doc__"))
    def run(**given: Any) -> None:
        options = {name: value for name in ENGINE_FLAGS if (value := given.pop(name)) is not None}
        command(options, **given)

    parameters = list(inspect.signature(command).parameters.values())[1:]
    for name, each in ENGINE_FLAGS.items():
        kind, default = each.metadata["kind"], "on" if each.default is True else each.default
        option = typer.Option(
            help=each.metadata["help"],
            show_default=str(default or each.metadata["unset"]) or False,
            rich_help_panel="Engine",
            envvar=each.metadata.get("env"),
        )
        flag = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
        parameters.append(flag.replace(annotation=Annotated[kind | None, option]))
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run
