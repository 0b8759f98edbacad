"""Time the CPU engine beside llama.cpp and transformers, in turn, on the same weights and threads.

docs/performance.md gives the method, and says how to make a fair build of llama.cpp.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba
import torch

from benchmarks.cpu.bookkeeping import bookkeeping
from benchmarks.cpu.caching import first_token, no_hits
from benchmarks.cpu.engines import Kestrel, LlamaCpp, Transformers
from benchmarks.cpu.process import peak_memory, start_up
from benchmarks.cpu.product import product
from benchmarks.cpu.rounds import Rounds
from benchmarks.cpu.throughput import throughput
from benchmarks.cpu.work import WORK, count_weights
from benchmarks.record import parser, record
from kestrel.base.machine import this_machine
from kestrel.devices import choose_kernels
from kestrel.kernels.cpu.kernel_set import usable_cpus
from kestrel.kernels.cpu.sets import best_set, sets_here
from kestrel.kernels.cpu.target import PATH
from kestrel.model.config import read_config
from kestrel.model.hub import DEFAULT_MODEL, locate

TRANSFORMERS = {"transformers": torch.bfloat16, "transformers-float32": torch.float32}
OTHERS = {
    "first-token": first_token,
    "no-hits": no_hits,
    "start-up": start_up,
    "peak-memory": peak_memory,
    "bookkeeping": lambda folder, threads, rounds: bookkeeping(rounds),
    "matmul": lambda folder, threads, rounds: product(rounds),
}


def parse() -> argparse.Namespace:
    options, rows = parser(__doc__), [*WORK, *OTHERS]
    add = options.add_argument
    add("--llama-cpp", type=Path, metavar="DIR", help="a build, with bin/llama-bench in it")
    add("--gguf", type=Path, metavar="FILE", help="the model in bf16; DIR/model.gguf by default")
    add("--model", default=DEFAULT_MODEL, metavar="ID", help="a hub id or a folder")
    add("--threads", type=int, default=usable_cpus())
    add("--repeats", type=int, default=5, metavar="N")
    add("--patience", type=float, default=60, metavar="S", help="seconds an engine gets for a row")
    add("--only", nargs="+", choices=rows, default=rows, metavar="ROW", help=", ".join(rows))
    add("--without", nargs="+", choices=TRANSFORMERS, default=[], help="in the throughput rows")
    add("--note", default="", help="for the record: how the peers were built, say")
    arguments = options.parse_args()
    if arguments.repeats < 1 or not 1 <= arguments.threads <= numba.config.NUMBA_NUM_THREADS:
        options.error("--repeats is at least 1, and --threads from 1 to the number of CPUs.")
    if build := arguments.llama_cpp:
        arguments.gguf = arguments.gguf or build / "model.gguf"
        for path in (build / "bin/llama-bench", build / "bin/llama-batched-bench", arguments.gguf):
            if not path.is_file():
                options.error(f"There is no {path}. docs/performance.md says how to make it.")
    return arguments


def load_engines(arguments: argparse.Namespace, folder: Path) -> dict[str, Any]:
    """On a CPU with no bf16 instructions, transformers prefills far faster in float32."""
    threads = arguments.threads
    engines: dict[str, Any] = {"kestrel": Kestrel(folder, threads)}
    for other in sorted(set(sets_here()) - {best_set("bfloat16")}):  # the others run too
        engines[f"kestrel ({other})"] = Kestrel(folder, threads, other)
    if arguments.llama_cpp:
        size = 2 * count_weights(read_config(folder))
        engines["llama.cpp"] = LlamaCpp(arguments.llama_cpp, arguments.gguf, threads, size)
    else:
        print("llama.cpp is absent: name a build with --llama-cpp DIR.", file=sys.stderr)
    for name, dtype in TRANSFORMERS.items():
        if name not in arguments.without and set(arguments.only) & set(WORK):
            engines[name] = Transformers(folder, threads, dtype)
    return engines


def show(row: str, figures: dict[str, Any]) -> None:
    print(row)
    for unit, each in figures.items():
        cells = (f"{name} {x['median']:.4g} ({x['spread']:.0%})" for name, x in each.items())
        print(f"  {unit + ':':<28}{', '.join(cells)}", flush=True)


def main() -> None:
    arguments = parse()
    folder, threads = locate(arguments.model), arguments.threads
    engines, config = load_engines(arguments, folder), read_config(folder)
    rows: dict[str, Callable[..., Any]] = {
        **{name: partial(throughput, work, engines, config) for name, work in WORK.items()},
        **{name: partial(measure, folder) for name, measure in OTHERS.items()},
    }
    model = Path(arguments.model).name
    figures = {
        "model": model,
        "threads": threads,
        "instructions": {"kestrel": PATH, "torch": torch.backends.cpu.get_cpu_capability()},
        "numerics": choose_kernels(device="cpu").numerics,
        "llama.cpp": engines["llama.cpp"].commit if arguments.llama_cpp else "absent",
        "note": arguments.note,
    }
    print(f"{model}, bf16, {threads} threads, {PATH}. Medians, with (max - min) / median.")
    for row in arguments.only:
        figures[row] = rows[row](threads, Rounds(arguments.repeats, arguments.patience))
        show(row, figures[row])
    packages = ["numba", "numpy", "torch", "transformers"]
    name, hardware = f"cpu-{model.lower()}-{PATH}", this_machine().name
    record(arguments, name, hardware, packages, figures, extend=True)


if __name__ == "__main__":
    main()
