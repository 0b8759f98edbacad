"""`kestrel lab`: give the reader a copy of the chapters, and open JupyterLab on it."""

import os
import sysconfig
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kestrel.cli.shell import app, notes

DEFAULT_FOLDER = "~/kestrel-chapters"
NO_JUPYTERLAB = (
    "The chapters are in {}, but JupyterLab or Kestrel's packages for them are not installed. "
    "Run your install command again, with the extra [lab]."
)


@app.command(context_settings={"ignore_unknown_options": True})
def lab(
    words: Annotated[
        list[str] | None,
        Argument(
            metavar="[FOLDER] [FLAGS]",
            help=f"Your folder, by default {DEFAULT_FOLDER}. Then any flags for JupyterLab.",
            show_default=False,
        ),
    ] = None,
    no_browser: Annotated[
        bool, Option("--no-browser", help="Print JupyterLab's address, and open no browser.")
    ] = False,
    port: Annotated[int | None, Option(help="JupyterLab's port.", min=0, max=65535)] = None,
    copy_only: Annotated[
        bool, Option("--copy-only", help="Do not start JupyterLab, as for another editor.")
    ] = False,
    language: Annotated[
        str | None, Option(help="en, or zh for Chinese. The folder remembers it.")
    ] = None,
) -> None:
    """Copy the chapters to your folder, never over your work, and open JupyterLab there."""
    flags = list(words or ())
    named = flags.pop(0) if flags and not flags[0].startswith("-") else DEFAULT_FOLDER
    if flags and not flags[0].startswith("-"):
        raise ValueError("Name one folder. If its name has a space, put it in quotes.")
    _copy_to(folder := Path(os.path.expanduser(named)).absolute(), language)
    if copy_only:
        return
    if not all(map(find_spec, ("jupyterlab", "matplotlib", "ipywidgets"))):
        raise ValueError(NO_JUPYTERLAB.format(folder))
    flags += ["--no-browser"] * no_browser + [f"--port={port}"] * (port is not None)
    _open(folder, flags)


def _chapters_in(language: str) -> dict[str, bytes]:
    from kestrel.course.manifest import CHAPTERS, DAYS

    paths = {day.number: CHAPTERS / day.notebook for day in DAYS.values()}
    if missing := [path for path in paths.values() if not path.is_file()]:
        raise ValueError(f"This installation lacks {missing[0]}. Install Kestrel again.")
    if language == "en":
        return {path.name: path.read_bytes() for path in paths.values()}
    if not all(map(find_spec, ("babel", "mdit_py_plugins"))):
        raise ValueError("To translate the chapters, install Kestrel again, with the extra [lab].")
    from kestrel.course.language.notebooks import translated_file

    return {path.name: translated_file(path, day, language) for day, path in paths.items()}


def _copy_to(folder: Path, language: str | None) -> None:
    from kestrel.course.copying import copy_chapters, language_of
    from kestrel.course.language.speaking import language_named

    chapters = _chapters_in(language := language_named(language or language_of(folder)))
    try:
        copied = copy_chapters(chapters, folder, language)
    except OSError as error:
        why = "a file is in the way" if isinstance(error, FileExistsError) else error.strerror
        raise ValueError(
            f"Cannot write to {folder}: {why}. Name another folder: kestrel lab FOLDER"
        ) from error
    notes.print(f"Your chapters are in {folder}.")
    if len(copied.added) == len(chapters):
        notes.print(f"Start with {copied.added[0]}.")
    elif copied.added:
        notes.print(f"Added: {', '.join(copied.added)}.")
    if copied.updated:
        notes.print(f"Chapters that you had not changed, now updated: {len(copied.updated)}.")
    if copied.beside:
        said = "Your changed notebooks are kept. Their new editions are beside them:"
        notes.print(said, *copied.beside, sep="\n  ", style="yellow")


def _open(folder: Path, flags: list[str]) -> None:
    """In this process, so that Ctrl-C goes to JupyterLab alone."""
    os.chdir(folder)
    # So that its kernels and terminals find this Python and this `kestrel` first.
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
    from jupyterlab.labapp import main

    main(argv=[f"--ServerApp.root_dir={folder}", *flags])
