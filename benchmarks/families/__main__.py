"""Decode and prefill beside llama.cpp, for models with sliding windows, state or experts.

The weights are random, in the shapes of published models. docs/performance.md gives the method.
"""

import argparse
from functools import cache, partial
from pathlib import Path
from typing import Any

from benchmarks.cpu.engines import Kestrel, LlamaCpp
from benchmarks.cpu.rounds import Rounds, ratio, summaries
from benchmarks.cpu.work import Work
from benchmarks.families.files import Files
from benchmarks.families.shapes import SHAPES, first_layers
from benchmarks.record import parser, record, shown
from kestrel.base.machine import this_machine
from kestrel.kernels.cpu.kernel_set import usable_cpus
from kestrel.kernels.cpu.target import PATH

PEERS = {"bf16": "bf16", "int8": "Q8_0"}  # each format of ours, and llama.cpp's of the same size
ROWS = {
    "decode": Work(prompt=1, steps=32),
    "prefill-512": Work(prompt=512),
    "decode-after-2048": Work(prompt=2048, steps=32),
}


class LoadedOnce(Kestrel):
    """One engine does every row, since loading these models takes longer than most rows."""

    def __init__(self, folder: Path, threads: int, ours: str) -> None:
        super().__init__(folder, threads, quantization=None if ours == "bf16" else ours)
        self.new = cache(self.new)  # type: ignore[assignment]


def compare(arguments: argparse.Namespace, name: str, files: Files, ours: str) -> dict[str, Any]:
    """Every row, for one shape in one format. Each has a key of its own in the record."""
    kestrel = LoadedOnce(files.checkpoint(), arguments.threads, ours)
    kestrel(Work(prompt=1))  # loading is not counted against its patience
    peer = LlamaCpp(arguments.llama_cpp, files.gguf(PEERS[ours]), arguments.threads, None)
    figures: dict[str, Any] = {}
    about = {
        "threads": arguments.threads,
        "layers": files.shape["num_hidden_layers"],
        "vocabulary": files.shape["vocab_size"],
        "llama.cpp": {"commit": peer.commit, "format": PEERS[ours], "bytes": peer.weight_bytes},
    }
    for row in arguments.only:
        runs = {"kestrel": partial(kestrel, ROWS[row]), "llama.cpp": partial(peer, ROWS[row])}
        seconds = Rounds(arguments.repeats, arguments.patience).take_turns(runs)
        speed = summaries({n: [1 / s for s in seconds[n]] for n in runs}, ROWS[row].tokens)
        over = ratio(seconds["llama.cpp"], seconds["kestrel"])
        figures[f"{name}, {ours}, {row}"] = about | {"tokens/s": speed, "speed ratio": over}
        medians = {engine: found["median"] for engine, found in speed.items()}
        shown(shape=name, format=ours, row=row, **medians, ratio=over["median"])
    return figures


def parse() -> argparse.Namespace:
    options = parser(__doc__)
    add = options.add_argument
    add("--llama-cpp", type=Path, required=True, metavar="DIR", help="a build, with bin/ in it")
    add("--source", type=Path, metavar="DIR", help="llama.cpp's source, to make the GGUF files")
    add("--files", type=Path, default=Path("_build/families"), metavar="DIR", help="keeps 19 GB")
    for flag, all_ in (("--shapes", SHAPES), ("--formats", PEERS), ("--only", ROWS)):
        add(flag, nargs="+", choices=all_, default=list(all_), metavar="NAME", help=", ".join(all_))
    add("--expert-layers", type=int, choices=range(1, 49), default=2, metavar="N", help="of 48")
    add("--threads", type=int, default=usable_cpus())
    add("--repeats", type=int, default=3, metavar="N")
    add("--patience", type=float, default=60, metavar="SECONDS", help="for an engine, on one row")
    add("--prepare", action="store_true", help="make the files, load each GGUF file, and stop")
    arguments = options.parse_args()
    if min(arguments.threads, arguments.repeats) < 1 or arguments.patience < 0:
        options.error("--threads and --repeats must be at least 1, and --patience at least 0.")
    for program in ("llama-bench", "llama-quantize"):
        if not (path := arguments.llama_cpp / "bin" / program).is_file():
            options.error(f"There is no {path}. docs/performance.md says how to build it.")
    if arguments.source and not (arguments.source / "conversion").is_dir():
        options.error(f"{arguments.source} has no conversion/ folder, as llama.cpp's source does.")
    return arguments


def main() -> None:
    arguments = parse()
    for name in arguments.shapes:
        shape = SHAPES[name]
        if "num_experts" in shape:  # the whole model takes 61 GB
            shape = first_layers(shape, arguments.expert_layers)
        files = Files(arguments.files / name, shape, arguments.llama_cpp, arguments.source)
        for ours in arguments.formats:
            gguf = files.gguf(PEERS[ours])
            if arguments.prepare:
                peer = LlamaCpp(arguments.llama_cpp, gguf, arguments.threads, None)
                shown(shape=name, format=PEERS[ours], bytes=peer.weight_bytes)
                continue
            about = f"families-{PATH}", this_machine().name, ["numba", "numpy"]
            record(arguments, *about, compare(arguments, name, files, ours), extend=True)


if __name__ == "__main__":
    main()
