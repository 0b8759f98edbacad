"""Put "Measure this machine" below the chart of a day's experiment, with that chart's numbers."""

import json
import re
from html import escape
from typing import Any

from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell

from kestrel.course.language.speaking import translate
from kestrel.course.manifest import Day
from kestrel.course.page.measuring.experiment import LARGEST, Experiment
from kestrel.course.page.measuring.run import EXPERIMENTS
from tools.book.plotted import PLOTTED

NOTE = (
    "Your browser runs the chapter's kernels on one thread, as WebAssembly, whose vectors have 128 "
    "bits. The book's numbers come from native code, on the machine that built the book. Other "
    "busy programs disturb the timings, so measure again if a point looks odd."
)
LEFT_OUT = {
    11: "Today's experiment does not run in a browser. It fits a tile to the CPU's vector "
    "registers, which WebAssembly hides, and then it uses threads and BLAS, which this page lacks."
}


class LostChartError(Exception):
    def __init__(self, experiment: Experiment, why: str) -> None:
        super().__init__(
            f'"Measure this machine" needs the chart of day {experiment.day}\'s {experiment.cell}, '
            f"but {why}. If the chapter has changed, correct kestrel/course/page/measuring/. "
            "If its kept run is old, delete that from _build/runs/."
        )


def invitation(day: Day) -> str:
    """A sentence for the top of the page, with a space before it, or nothing."""
    link = ' You can <a href="#measuring">repeat one experiment</a> in your browser.'
    return link if day.number in EXPERIMENTS else ""


def offer_measuring(day: Day, notebook: NotebookNode) -> None:
    if why := LEFT_OUT.get(day.number):
        first = next(n for n, cell in enumerate(notebook.cells) if cell.source.startswith("## "))
        notebook.cells.insert(first, new_markdown_cell(f'<p class="aside unmeasured">{why}</p>'))
    if experiment := EXPERIMENTS.get(day.number):
        ids = [cell.id for cell in notebook.cells]
        if experiment.cell not in ids:
            raise LostChartError(experiment, "no cell has that id")
        at = ids.index(experiment.cell)
        job = job_for(experiment, notebook.cells[at])
        notebook.cells.insert(at + 1, new_markdown_cell(_html(experiment, job)))


def job_for(experiment: Experiment, cell: NotebookNode) -> dict[str, Any]:
    """As `web/src/measure-protocol.ts` reads it."""
    kept = [output.get("metadata", {}).get(PLOTTED) for output in cell.get("outputs", [])]
    if not any(kept):
        raise LostChartError(experiment, "the kept run has no chart's numbers there")
    panel = json.loads(next(filter(None, kept)))[-1]
    if experiment.bars:
        bars = panel["bars"][: experiment.bars]
        xs, book = [name for name, _ in bars], [[value] for _, value in bars]
        x_axis, value_axis, whole = None, panel["x"], len(bars) == experiment.bars
    else:
        lines = panel["lines"][-len(experiment.lines) :]  # counts are drawn before timings
        points = list(zip(*lines, strict=True))
        xs, book = [round(each[0][0]) for each in points], [[y for _, y in each] for each in points]
        x_axis, value_axis = panel["x"] | {"bytes": experiment.x_is_bytes}, panel["y"]
        whole = len(lines) == len(experiment.lines)
    if not whole:
        raise LostChartError(experiment, "it has too few bars or lines")
    if not re.search(rf"\b({experiment.unit})\b", value_axis["label"]):
        raise LostChartError(experiment, f"its unit is now {value_axis['label']!r}")
    return {
        "day": experiment.day,
        "xs": xs,
        "names": list(map(translate, xs)) if experiment.bars else [],
        "book": book,
        "count": sum(not experiment.x_is_bytes or x <= LARGEST for x in xs),
        "lines": list(map(translate, experiment.lines)),
        "xAxis": x_axis and x_axis | {"label": translate(x_axis["label"])},
        "valueAxis": value_axis | {"label": translate(value_axis["label"])},
    }


def _html(experiment: Experiment, job: dict[str, Any]) -> str:
    shorter = f"To save memory, sizes above {LARGEST >> 20} MiB are left out."
    notes = NOTE, shorter * (job["count"] < len(job["xs"])), experiment.note
    return (
        '<div class="measuring" id="measuring" role="group" data-pagefind-ignore '
        f'aria-label="The experiment on your machine" data-job="{escape(json.dumps(job))}">'
        '<p class="aside without-scripts">With JavaScript, this page can repeat the experiment '
        "above on your machine.</p>"
        f'<p class="aside how" hidden>{escape(" ".join(filter(None, notes)))}</p></div>'
    )
