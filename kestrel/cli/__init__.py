"""The `kestrel` command. Each module here adds its own subcommand, and imports little until run."""

import pkgutil
import sys
from importlib import import_module
from io import TextIOWrapper

from kestrel.cli.shell import app, notes

for module in pkgutil.iter_modules(__path__):
    if not module.name.startswith("_"):
        import_module(f"{__name__}.{module.name}")


def main() -> None:
    if sys.platform == "win32":  # its default for a pipe or a file lacks most characters
        for stream in sys.stdin, sys.stdout, sys.stderr:
            if isinstance(stream, TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors=stream.errors)
    try:
        app(windows_expand_args=False)  # a prompt or a key may hold *, $ or %
    except ValueError as error:
        notes.print(f"Error: {error}", style="red")
        sys.exit(1)
