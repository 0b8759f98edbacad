"""Tokens a second, beside the peers' and against the machine's limits."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from benchmarks.cpu.rounds import Rounds, ratio, summaries
from benchmarks.cpu.work import Work
from kestrel.lessons.measure.bandwidth import read_bandwidth
from kestrel.lessons.measure.roofline import peak_flops
from kestrel.model.config import ModelConfig

Engines = Mapping[str, Callable[[Work], float]]


def throughput(
    work: Work, engines: Engines, config: ModelConfig, threads: int, rounds: Rounds
) -> dict[str, Any]:
    """One stream's decode is held against the memory's limit, the rest against the arithmetic's."""
    limit: Callable[..., float]
    if work.steps and work.streams == 1:
        unit, amount, limit = "GB/s", work.bytes_read(config), read_bandwidth
    else:
        unit, amount, limit = "GFLOP/s", work.flops(config), peak_flops
    runs: dict[str, Callable[[], float]] = {"limit": lambda: amount / limit(threads=threads)}
    seconds = rounds.take_turns(runs | {name: partial(run, work) for name, run in engines.items()})
    rates = {name: [1 / s for s in values] for name, values in seconds.items()}
    ours = {name: seconds.pop(name) for name in engines if name.startswith("kestrel")}
    return {
        "tokens/s": summaries(rates, work.tokens),
        unit: summaries(rates, amount / 1e9),
    } | {
        f"{name}'s speed over": {peer: ratio(theirs, mine) for peer, theirs in seconds.items()}
        for name, mine in ours.items()
    }
