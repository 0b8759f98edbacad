"""Hold the quantised formats to llama.cpp's: speed, bytes, and quality on the same text.

docs/performance.md gives the method, and says how to make the build and its files.
"""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.cpu.child import in_new_process
from benchmarks.cpu.engines import Kestrel, LlamaCpp
from benchmarks.cpu.rounds import Rounds, ratio, summaries
from benchmarks.cpu.work import WORK
from benchmarks.quality import TEXTS, WINDOW, named_text, quality
from benchmarks.record import parser, record
from kestrel.base.machine import this_machine
from kestrel.kernels.cpu.kernel_set import usable_cpus
from kestrel.kernels.quantised.instructions import INSTRUCTION
from kestrel.lessons.measure.bandwidth import read_bandwidth
from kestrel.lessons.quantising.quality import weight_bytes
from kestrel.model.hub import DEFAULT_MODEL, locate

PEERS = "Q8_0", "Q4_K_M", "Q4_0"
OURS: dict[str, dict[str, Any]] = {
    "bf16": {},
    "int8": {"quantization": "int8"},
    "int4": {"quantization": "int4"},
}
WITH_KV = {f"{name}, 8-bit KV": how | {"kv_cache_dtype": "int8"} for name, how in OURS.items()}
ROWS = "decode", "decode-after-2048", "decode-16-streams", "prefill-512", "quality", "start-up"
SCORED = {name: (OURS | WITH_KV)[name] for name in ("int8", "int4", "bf16, 8-bit KV")}
FORMATS = *SCORED, *PEERS


def gguf(arguments: argparse.Namespace, peer: str) -> Path:
    return arguments.gguf.with_stem(f"{arguments.gguf.stem}-{peer}")


def speed(arguments: argparse.Namespace, folder: Path, row: str) -> dict[str, Any]:
    """After a long prompt, each side also runs with its 8-bit KV."""
    work, threads, long = WORK[row], arguments.threads, row == "decode-after-2048"
    ours = {
        n: Kestrel(folder, threads, **how) for n, how in (OURS | (WITH_KV if long else {})).items()
    }
    peer = partial(LlamaCpp, arguments.llama_cpp, threads=threads, weight_bytes=None)
    theirs = {name: peer(gguf(arguments, name)) for name in PEERS}
    if long:
        theirs |= {f"{n}, 8-bit KV": peer(gguf(arguments, n), kv="q8_0") for n in PEERS[:2]}
    engines: dict[str, Any] = ours | theirs
    runs: dict[str, Any] = {name: partial(engine, work) for name, engine in engines.items()}
    if row == "decode":
        runs["bandwidth"] = partial(read_bandwidth, threads=threads)
    seconds = Rounds(arguments.repeats).take_turns(runs)
    figures = {
        "tokens/s": summaries({n: [1 / s for s in seconds[n]] for n in engines}, work.tokens)
    }
    for name, engine in ours.items():
        others = [other for other in ("bf16", *theirs) if other != name]
        over = {other: ratio(seconds[other], seconds[name]) for other in others}
        if row == "decode":
            size = weight_bytes(engine.warm[work].engine.runner.model)
            over["bandwidth"] = ratio(
                [size * work.steps / s for s in seconds[name]], seconds["bandwidth"]
            )
        figures[f"{name}'s speed over"] = over
    return figures


def scores(arguments: argparse.Namespace, folder: Path) -> dict[str, Any]:
    ours = {name: how for name, how in SCORED.items() if name in arguments.formats}
    theirs = {name: gguf(arguments, name) for name in PEERS if name in arguments.formats}
    return quality(arguments, folder, ours, theirs)


def start_up(arguments: argparse.Namespace, folder: Path) -> dict[str, Any]:
    """From a new process to its first token, with the kernels compiled. Each format starts
    twice, and the second start finds the steps that the first chose."""
    job = {"model": str(folder), "threads": arguments.threads, "prompt": [5, 6, 7]}
    with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, HF_ASSETS_CACHE=empty):
        found = {
            name + turn: in_new_process("kestrel", **job, **how)
            for name, how in OURS.items()
            for turn in ("", ", again")
        }
    return {n: {key: x[key] for key in ("start_seconds", "peak_bytes")} for n, x in found.items()}


def main() -> None:
    options = parser(__doc__)
    add = options.add_argument
    add("--llama-cpp", type=Path, required=True, metavar="DIR", help="a build, with bin/ in it")
    add("--gguf", type=Path, metavar="FILE", help="in bf16, beside FILE-Q8_0.gguf and the rest")
    add("--model", default=DEFAULT_MODEL, metavar="ID")
    add("--threads", type=int, default=usable_cpus())
    add("--repeats", type=int, default=3, metavar="N")
    add("--windows", type=int, default=8, metavar="N", help=f"of {WINDOW} tokens, from each text")
    texts, kinds = list(map(named_text, TEXTS)), f"for quality: {', '.join(TEXTS)}, or files"
    add("--texts", nargs="+", type=named_text, default=texts, metavar="TEXT", help=kinds)
    add("--formats", nargs="+", choices=FORMATS, default=FORMATS, help="for quality")
    add("--only", nargs="+", choices=ROWS, default=ROWS, metavar="ROW", help=", ".join(ROWS))
    arguments = options.parse_args()
    arguments.gguf = arguments.gguf or arguments.llama_cpp / "model.gguf"
    if arguments.windows < 1 or len(dict(arguments.texts)) < len(arguments.texts):
        options.error("Ask for at least one window, and for texts whose names differ.")
    peers = [name for name in PEERS if name in arguments.formats or arguments.only != ["quality"]]
    for path in (arguments.gguf, *(gguf(arguments, name) for name in peers)) if peers else ():
        if not path.is_file():
            options.error(f"There is no {path}. docs/performance.md says how to make it.")
    folder, model = locate(arguments.model), Path(arguments.model).name
    others = {"quality": scores, "start-up": start_up}
    for row in arguments.only:
        found = others.get(row, partial(speed, row=row))(arguments, folder)
        figures = {"model": model, "threads": arguments.threads, row: found}
        kind = {"start-up": "start-", "quality": "quality-"}.get(row, "")
        name = f"quantised-{kind}{model.lower()}-{INSTRUCTION}"
        record(arguments, name, this_machine().name, ["numba", "numpy"], figures, extend=True)


if __name__ == "__main__":
    main()
