"""A pytest plugin for `make test AGAIN=1 KEEP=1`: the book takes its outputs from nbval's run.

A cell shows what its second turn showed, since Stop may have cut the first short. The timings are
not a reader's, so such a site is for tests, and not for publishing.
"""

import re
from collections.abc import Generator
from typing import Any

import nbformat
import pytest

from tools.book.places import ROOT, RUNS
from tools.book.results import note_results, results_cell

FIRST, SECOND = "stop", "at once"  # as a cell's metadata names its turn
ANSWER_TO_STOP = re.compile(r"Stopping as soon as this \w+ ends\.\n")  # kestrel/course/stop.py


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: Any) -> Generator[None]:
    """Sliders draw all their frames in the turn that is shown. In the others they are widgets."""
    kernel = item.parent.kernel
    verb = "load" if item.cell.metadata.get("turn") == SECOND else "unload"
    kernel.await_reply(kernel.execute_cell_input(f"%{verb}_ext tools.book.frames"))
    return (yield)


def pytest_sessionfinish(session: Any, exitstatus: int) -> None:
    if exitstatus == pytest.ExitCode.OK:
        for name in {item.path.name for item in session.items}:
            keep(name, [item for item in session.items if item.path.name == name])


def keep(name: str, items: list[Any]) -> None:
    """The first turn's stderr is kept too: Python gives most warnings only once."""
    first, second = (
        [item.test_outputs for item in items if item.cell.metadata.get("turn") == turn]
        for turn in (FIRST, SECOND)
    )
    chapter = nbformat.read(ROOT / "notebooks" / name, as_version=4)
    cells = [*(cell for cell in chapter.cells if cell.cell_type == "code"), results_cell(chapter)]
    for count, (cell, earlier, shown) in enumerate(zip(cells, first, second, strict=True), 1):
        warned = [output for output in earlier if output.get("name") == "stderr"]
        for output in warned:
            output.text = ANSWER_TO_STOP.sub("", output.text)
        cell.execution_count, cell.outputs = count, [*warned, *shown]
    note_results(chapter, cells[-1])
    RUNS.mkdir(parents=True, exist_ok=True)
    nbformat.write(chapter, RUNS / name)
