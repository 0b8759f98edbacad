"""Compare this checkout with another: the time from process start to first token, and peak memory.

Each runs on a Python of its own, so that one of them can be without PyTorch.
"""

import os
import sys
from functools import partial
from pathlib import Path

from benchmarks.cpu.child import in_new_process
from benchmarks.cpu.process import QUESTION
from benchmarks.cpu.rounds import Rounds, ratio, summaries
from benchmarks.cpu.work import Work
from benchmarks.record import parser, record, shown
from kestrel.base.limits import usable_cpus
from kestrel.base.machine import this_machine
from kestrel.model.config import read_config
from kestrel.model.hub import DEFAULT_MODEL, locate


def main() -> None:
    options = parser(__doc__)
    options.add_argument("other", type=Path, help="the other checkout")
    options.add_argument("--other-python", default=sys.executable, help="the Python that runs it")
    options.add_argument("--repeats", type=int, default=9, metavar="N")
    arguments = options.parse_args()
    folder, threads = locate(DEFAULT_MODEL), usable_cpus()
    checkouts = {
        "this": (sys.executable, Path(__file__).parents[1]),
        "other": (arguments.other_python, arguments.other),
    }

    def run(name: str, figure: str, prompt: str | list[int]) -> float:
        python, checkout = checkouts[name]
        job = {"model": str(folder), "prompt": prompt, "threads": threads}
        return in_new_process("kestrel", None, os.path.abspath(python), checkout, **job)[figure]

    for name in checkouts:  # it may have kernels to compile
        run(name, "start_seconds", QUESTION)
    [long] = Work(prompt=2048).prompts(read_config(folder).vocab_size)
    prompts: dict[str, str | list[int]] = {"start_seconds": QUESTION, "peak_bytes": long}
    figures = {}
    for figure, prompt in prompts.items():
        runs = {name: partial(run, name, figure, prompt) for name in checkouts}
        samples = Rounds(arguments.repeats if prompt is QUESTION else 1).take_turns(runs)
        figures[figure] = found = summaries(samples) | {"ratio": ratio(*samples.values())}
        shown(figure=figure, **{name: float(each["median"]) for name, each in found.items()})
    record(arguments, "start-up", this_machine().name, ["numba", "numpy"], figures)


if __name__ == "__main__":
    main()
