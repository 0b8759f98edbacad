"""What the prefix cache and the disk tier save when they hit, and cost when they do not."""

import itertools
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.cpu.child import in_new_process
from benchmarks.cpu.engines import greedy
from benchmarks.cpu.rounds import Rounds, ratio, summaries
from benchmarks.cpu.work import Work
from kestrel import LLM
from kestrel.model.config import read_config

CACHED, NEW = 2048, 16


def first_token(folder: Path, threads: int, rounds: Rounds) -> dict[str, Any]:
    fresh = fresh_prompts(folder)
    document = fresh(CACHED)
    with tempfile.TemporaryDirectory() as cache_dir:
        with LLM(folder, device="cpu", num_threads=threads, cache_dir=cache_dir) as writer:
            writer.generate([document], greedy(1))

        def from_disk(flushed: bool) -> float:
            if flushed:
                _drop_from_page_cache(Path(cache_dir))
            job: dict[str, Any] = {"model": str(folder), "threads": threads, "cache_dir": cache_dir}
            report = in_new_process("kestrel", prompt=document + fresh(NEW), **job)
            assert report["cached_tokens"] == CACHED
            return report["seconds"]

        with LLM(folder, device="cpu", num_threads=threads) as llm:
            llm.generate([document], greedy(1))
            runs: dict[str, Callable[[], float]] = {
                "cold": lambda: timed(llm, fresh(CACHED + NEW), 1, cached=0),
                "memory": lambda: timed(llm, document + fresh(NEW), 1, cached=CACHED),
                "disk": partial(from_disk, False),
            }
            if hasattr(os, "posix_fadvise"):
                runs["disk, not in the page cache"] = partial(from_disk, True)
            seconds = rounds.take_turns(runs)
    sooner = {name: ratio(seconds["cold"], seconds[name]) for name in runs if name != "cold"}
    return {"ms": summaries(seconds, 1e3), "times sooner than cold": sooner}


def no_hits(folder: Path, threads: int, rounds: Rounds) -> dict[str, Any]:
    """A new 512-token prompt and a 64-token reply, until the last block is in its file."""
    fresh, new = fresh_prompts(folder), partial(LLM, folder, device="cpu", num_threads=threads)
    with (
        tempfile.TemporaryDirectory() as cache_dir,
        new(enable_prefix_caching=False) as off,
        new(cache_dir=cache_dir) as on,
    ):
        runs = {
            "off": lambda: timed(off, fresh(512), 64, cached=0),
            "on": lambda: timed(on, fresh(512), 64, cached=0),
        }
        Rounds(1).take_turns(runs)
        seconds = Rounds(3 * rounds.count).take_turns(runs)  # the gap is smaller than the noise
    slower = ratio(seconds["on"], seconds["off"])
    return {"ms": summaries(seconds, 1e3), "time with caching over": {"off": slower}}


def fresh_prompts(folder: Path) -> Callable[[int], list[int]]:
    seeds, vocab_size = itertools.count(), read_config(folder).vocab_size
    return lambda length: Work(length).prompts(vocab_size, next(seeds))[0]


def timed(llm: LLM, prompt: list[int], tokens: int, cached: int) -> float:
    start = time.perf_counter()
    [result] = llm.generate([prompt], greedy(tokens))
    llm.flush()
    seconds = time.perf_counter() - start
    assert result.cached_tokens == cached
    return seconds


def _drop_from_page_cache(folder: Path) -> None:
    for path in folder.rglob("*.safetensors"):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
