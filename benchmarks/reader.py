"""Time a reader's engine beside Kestrel's own, in turn, on the rows of the CPU benchmark.

Without --folder, the reader's parts are the book's reference answers.
"""

import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.cpu.caching import CACHED, NEW, fresh_prompts, timed
from benchmarks.cpu.child import in_new_process, new_engine
from benchmarks.cpu.engines import Kestrel
from benchmarks.cpu.process import QUESTION
from benchmarks.cpu.rounds import Rounds, ratio, summaries
from benchmarks.cpu.work import WORK
from benchmarks.record import parser, record
from kestrel.base.limits import usable_cpus
from kestrel.base.machine import this_machine
from kestrel.course.reader.references import save_references
from kestrel.kernels.cpu.target import PATH
from kestrel.model.hub import DEFAULT_MODEL, locate

ROWS = [*WORK, "first-token", "first-token-from-disk", "no-hits", "start-up", "peak-memory"]


def cost(row: str, mine: bool, stack: ExitStack) -> Callable[[], float]:
    """A function that runs the row once, and gives its seconds, or its bytes."""
    model, threads = locate(DEFAULT_MODEL), usable_cpus()
    if row in WORK:
        return partial(Kestrel(model, threads, mine=mine), WORK[row])
    fresh = fresh_prompts(model)
    document = fresh(CACHED)
    child = partial(in_new_process, "kestrel", model=str(model), threads=threads, mine=mine)
    if row == "start-up":
        return lambda: child(prompt=QUESTION)["start_seconds"]
    if row == "peak-memory":
        return lambda: child(prompt=document)["peak_bytes"]
    cache_dir = None if row == "first-token" else stack.enter_context(tempfile.TemporaryDirectory())
    llm = stack.enter_context(new_engine(mine, model, cache_dir=cache_dir))
    if row == "no-hits":
        return lambda: timed(llm, fresh(512), 64, cached=0)
    timed(llm, document, 1, cached=0)
    if row == "first-token":
        return lambda: timed(llm, document + fresh(NEW), 1, cached=CACHED)

    def from_disk() -> float:
        report = child(prompt=document + fresh(NEW), cache_dir=cache_dir)
        assert report["cached_tokens"] == CACHED
        return report["seconds"]

    return from_disk


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--folder", type=Path, help="a my_kestrel folder")
    options.add_argument("--repeats", type=int, default=5, metavar="N")
    options.add_argument("--only", nargs="+", choices=ROWS, default=ROWS, metavar="ROW")
    arguments = options.parse_args()
    figures: dict[str, Any] = {"parts": "a reader's" if arguments.folder else "the references"}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MY_KESTREL"] = str(arguments.folder or scratch)
        save_references(Path(scratch))
        for row in arguments.only:
            with ExitStack() as stack:
                runs = {"kestrel": cost(row, False, stack), "reader": cost(row, True, stack)}
                costs = Rounds(arguments.repeats).take_turns(runs)
            share = ratio(costs["kestrel"], costs["reader"])
            figures[row] = {"cost": summaries(costs), "share of Kestrel's speed": share}
            print(f"{row:<24}{share['median']:.2f} ({share['spread']:.0%})", flush=True)
    packages = ["numba", "numpy", "torch"]
    record(arguments, f"reader-{PATH}", this_machine().name, packages, figures, extend=True)


if __name__ == "__main__":
    main()
