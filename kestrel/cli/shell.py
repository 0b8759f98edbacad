"""What the subcommands share: the app, its voice, and the flags that stand for `LLM`'s options."""

import functools
import inspect
import sys
import unicodedata
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

import kestrel

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
notes = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

# Name: (type, help, the default to show). The defaults themselves live in `LLM` alone.
ENGINE_FLAGS: dict[str, tuple[Any, str, str | bool]] = {
    "model": (str, "A hub id or a folder.", "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "revision": (str, "A branch, tag or commit on the hub.", "main"),
    "device": (str, "cpu or cuda.", "auto"),
    "dtype": (str, "bfloat16, float16 or float32.", "auto"),
    "quantization": (str, "Hold the weights as int8 or int4.", False),
    "kv_cache_dtype": (str, "int8 nearly halves the KV.", "auto"),
    "draft": (str, "Guess tokens: ngram, or a smaller model.", False),
    "kernels": (str, "cpu, cpu-dot, triton or reference.", "auto"),
    "block_size": (int, "Tokens in a KV block.", "16"),
    "num_blocks": (int, "Blocks in the KV pool.", "from free memory"),
    "max_num_seqs": (int, "Requests in a step.", "64"),
    "max_num_batched_tokens": (int, "Tokens in a step.", "512"),
    "max_model_len": (int, "The context length.", "the model's"),
    "num_threads": (int, "CPU threads.", "all"),
    "tensor_parallel_size": (int, "Processes to split the model over.", "1"),
    "enable_prefix_caching": (bool, "Reuse KV between requests.", "on"),
    "eviction": (str, "lru, fifo, lfu or kestrel.", "lru"),
    "cache_dir": (Path, "Keep KV blocks in this folder.", False),
    "cache_bytes": (str, "That folder's quota, such as 20GB.", "the last given, or 4GiB"),
    "cache_url": (str, "Share KV blocks through redis://host:port.", False),
}
FROM_ENVIRONMENT = {"cache_url": "KESTREL_CACHE_URL"}  # other users can read a command's flags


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
    list[str] | None, typer.Option(help="Accept this field of a request, and do nothing with it.")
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
    for name, (kind, help, shown) in ENGINE_FLAGS.items():
        option = typer.Option(
            help=help,
            show_default=shown,
            rich_help_panel="Engine",
            envvar=FROM_ENVIRONMENT.get(name),
        )
        flag = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
        parameters.append(flag.replace(annotation=Annotated[kind | None, option]))
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run
