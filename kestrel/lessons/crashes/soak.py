"""Kill an engine while it writes, again and again, and check every restart's bits (day 28).

Engines run in forked children of this process, which has already loaded the kernels, so a round
takes a fraction of a second. Windows cannot fork, so there each is a new Python, and takes seconds.
Call `soak` in a process of its own.
"""

import json
import multiprocessing
import pickle
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from random import Random
from typing import Any

import numba
import numpy as np
import psutil
import safetensors.numpy

from kestrel import LLM, Parts, SamplingParams
from kestrel.base.bars import Bar
from kestrel.base.files import with_room_below
from kestrel.cache.store import DiskStore
from kestrel.cache.tiers import Store
from kestrel.upkeep.records import QUOTA_RECORD
from kestrel.upkeep.tally import TALLY

PARAMS = SamplingParams(max_tokens=2, temperature=0, logprobs=True, ignore_eos=True)
QUOTA = 1 << 19  # about half of what the prompts need, so that writing and deleting never stop
LONGEST_DELAY = 0.05  # seconds for which a writer is left alone after its first answer
TIMEOUT_SECONDS = 120
CHILDREN: Any = multiprocessing.get_context("spawn" if sys.platform == "win32" else "fork")

Bits = list[tuple[list[int], list[float] | None]]
Prompts = list[list[int]]
Start = Callable[..., LLM]


@dataclass(frozen=True)
class Round:
    """What one kill, and the restart after it, came to."""

    delay: float
    killed_mid_write: bool  # the writer left a temporary file
    blocks_loaded: int  # from the disk, by the restart
    answers: int
    wrong_answers: int
    disk_errors: int  # damaged files that the restart met, and writes that failed
    over_quota: bool  # once the restart had closed


class Sendable(partial[LLM]):
    """A call that can go to a new Python with a reader's classes, which it could not import."""

    def __reduce__(self) -> Any:
        import cloudpickle

        return pickle.loads, (cloudpickle.dumps(partial(self.func, *self.args, **self.keywords)),)


def soak(
    kills: int,
    seed: int = 0,
    inside: Path | None = None,
    store: Callable[[Path, int], Store] = DiskStore,
    parts: Parts | None = None,  # in place of `store`, to replace more than the store
) -> list[Round]:
    """Kill a writing engine `kills` times, and return a record of each restart."""
    numba.config.THREADING_LAYER = "workqueue"  # OpenMP's threads do not survive a fork
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    random, rounds = Random(seed), []
    openings = [random.choices(range(256), k=32) for _ in range(4)]
    prompts = [random.choice(openings) + random.choices(range(256), k=81) for _ in range(24)]
    with tempfile.TemporaryDirectory(dir=inside and with_room_below(inside)) as scratch:
        model, folder = write_tiny_model(Path(scratch, "model")), Path(scratch, "cache")
        engine = partial(LLM, model, device="cpu", num_threads=1, num_blocks=200)
        with engine(enable_prefix_caching=False) as plain:
            right = _bits(plain, prompts)
        parts = parts or Parts(store=store)
        start = Sendable(engine, cache_dir=folder, cache_bytes=QUOTA, parts=parts)
        for kill in Bar(range(kills), "Kills", leave=False):
            delay, litter = random.uniform(0, LONGEST_DELAY), set(folder.rglob("*.tmp"))
            with _doomed(_keep_writing, start, random.sample(prompts, len(prompts))) as (pid, _):
                time.sleep(delay)
                if kill % 2:
                    _freeze_in_a_write(pid, folder, litter)
            torn = bool(set(folder.rglob("*.tmp")) - litter)
            with _doomed(_restart, start, prompts) as (_, (found, stats)):
                kept = (
                    p for p in folder.rglob("*") if not p.name.startswith((TALLY, QUOTA_RECORD))
                )
                size = sum(path.stat().st_size for path in kept if path.is_file())
            wrong = sum(a != b for a, b in zip(found, right, strict=True))
            loaded, errors = stats["disk_hit_blocks"], stats["disk_errors"]
            rounds.append(Round(delay, torn, loaded, len(found), wrong, errors, size > QUOTA))
    return rounds


def _freeze_in_a_write(pid: int, folder: Path, litter: set[Path]) -> None:
    """Few moments fall inside a write. Stop the writer now and then, until one does."""
    writer = psutil.Process(pid)
    for _ in range(200):
        writer.suspend()
        if set(folder.rglob("*.tmp")) - litter:
            return
        writer.resume()
        time.sleep(0.001)


@contextmanager
def _doomed(job: Callable[..., None], start: Start, prompts: Prompts) -> Iterator[tuple[Any, Any]]:
    """Run a job in a new process. Give its id and its first report, and then kill it."""
    ours, theirs = multiprocessing.Pipe()
    child = CHILDREN.Process(target=job, args=(start, prompts, theirs))
    with ours:
        with theirs:
            child.start()
        try:
            if not ours.poll(TIMEOUT_SECONDS):
                raise ChildProcessError(f"an engine gave no answer in {TIMEOUT_SECONDS} seconds")
            yield child.pid, ours.recv()
        except (EOFError, BrokenPipeError):
            raise ChildProcessError("an engine failed; its traceback is above") from None
        finally:
            child.kill()
            child.join()
    if child.exitcode == 1:
        raise ChildProcessError("an engine failed before it was killed; its traceback is above")


def _keep_writing(start: Start, prompts: Prompts, parent: Connection) -> None:
    llm = start(num_blocks=16)  # so small that blocks go to the disk and come back all the time
    llm.generate(prompts[0], PARAMS)
    parent.send("writing")
    deadline = time.monotonic() + TIMEOUT_SECONDS  # in case the parent is killed first
    while time.monotonic() < deadline:
        for prompt in prompts:
            llm.generate(prompt, PARAMS)
            llm.flush()  # this thread waits, so most kills find the writer's thread at work


def _restart(start: Start, prompts: Prompts, parent: Connection) -> None:
    """All the prompts go in at once, so that most blocks are read before any is replaced."""
    with start(max_num_batched_tokens=4096) as llm:
        found = _bits(llm, prompts)
    parent.send((found, llm.stats()))


def _bits(llm: LLM, prompts: Prompts) -> Bits:
    return [(result.token_ids, result.logprobs) for result in llm.generate(prompts, PARAMS)]


def write_tiny_model(folder: Path, width: int = 64, layers: int = 2, vocab: int = 256) -> Path:
    """A Llama with random weights. It talks nonsense, but the same nonsense every time."""
    random = np.random.default_rng(0)
    matrices = [f"self_attn.{x}_proj" for x in "qkvo"]
    matrices += [f"mlp.{x}_proj" for x in ("gate", "up", "down")]
    tensors = {"embed_tokens": random.normal(size=(vocab, width)), "norm": np.ones(width) / 4}
    for layer in range(layers):
        for name in matrices:
            tensors[f"layers.{layer}.{name}"] = random.normal(0, width**-0.5, (width, width))
        for name in ("input_layernorm", "post_attention_layernorm"):
            tensors[f"layers.{layer}.{name}"] = np.ones(width)
    config = {
        "model_type": "llama",
        "vocab_size": vocab,
        "hidden_size": width,
        "intermediate_size": width,
        "num_hidden_layers": layers,
        "num_attention_heads": 2,
        "max_position_embeddings": 256,
        "tie_word_embeddings": True,
    }
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config), "utf-8")
    named = {f"model.{name}.weight": x.astype(np.float16) for name, x in tensors.items()}
    safetensors.numpy.save_file(named, folder / "model.safetensors")
    return folder
