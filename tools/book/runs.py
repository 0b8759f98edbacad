"""Run the chapters, and keep their outputs, so that prose can be rebuilt without another run."""

import os
import tempfile

import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode
from sphinx.util import logging

from kestrel.course.manifest import Day
from tools.book.places import ROOT, RUNS
from tools.book.results import RESULTS, note_results, results_cell

CELL_SECONDS = 900


def executed(day: Day) -> NotebookNode:
    """The chapter as it is now, with each cell's outputs from the run that is kept."""
    notebook = nbformat.read(ROOT / "notebooks" / day.notebook, as_version=4)
    if not (kept := RUNS / day.notebook).exists():
        logging.getLogger(__name__).info("Running %s", day.notebook)
        RUNS.mkdir(parents=True, exist_ok=True)
        nbformat.write(run(notebook), kept)
    before = {cell.id: cell for cell in nbformat.read(kept, as_version=4).cells}
    for cell in notebook.cells:
        if cell.cell_type == "code" and cell.id in before:
            cell.execution_count = before[cell.id].execution_count
            cell.metadata[RESULTS] = before[cell.id].metadata.get(RESULTS, {})
            cell.outputs = [each for each in before[cell.id].outputs if _is_for_readers(each)]
    return notebook


def run(notebook: NotebookNode) -> NotebookNode:
    """In an empty folder, so that no page depends on a my_kestrel/ that lies about."""
    notebook.cells.append(results_cell(notebook))
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(
            notebook,
            timeout=CELL_SECONDS,
            resources={"metadata": {"path": folder}},
            extra_arguments=["--ext=tools.book.frames"],
            store_widget_state=False,
            record_timing=False,
        )
        settings = {"PYTHONPATH": str(ROOT), "MY_KESTREL": "my_kestrel"}
        client.execute(env=os.environ | settings)
    note_results(notebook, notebook.cells.pop())
    return notebook


def _is_for_readers(output: NotebookNode) -> bool:
    """Warnings name this machine's folders, and a progress bar's widget died with its kernel."""
    widget = "application/vnd.jupyter.widget-view+json" in output.get("data", {})
    return output.get("name") != "stderr" and not widget
