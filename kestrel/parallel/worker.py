"""A process that holds a share of the model and of the KV, and does as it is told (appendix 31)."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import torch

from kestrel.base.children import line_to_parent
from kestrel.engine.runner import Runner
from kestrel.kernels.interface import Kernels
from kestrel.model.llama import Llama
from kestrel.parallel.group import Group, connect_to_store
from kestrel.parallel.shard import Shard
from kestrel.parallel.summing import SummingKernels


@dataclass(frozen=True)
class Plan:
    """All that a worker needs to build what the leader has built."""

    folder: Path
    size: int
    new_kernels: Callable[[], Kernels]
    threads: int
    limits: tuple[int, int, int]  # `Llama`'s: context length, tokens a step, sequences a step
    num_blocks: int
    block_size: int


def follow(leader: Connection, runner: Runner) -> None:
    """There is no scheduler here, no pool and no prefix cache: only block numbers in orders."""
    while True:
        match leader.recv():
            case "forward", spans:
                runner.forward(spans)
            case "copy", block:
                leader.send(runner.copy_block(block)())
            case "fill", block, share:
                runner.fill_block(block, share)


def work(leader: Connection) -> None:
    plan, rank, port, device = leader.recv()
    torch.set_num_threads(plan.threads)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    model = Llama(Shard(plan.folder, rank, plan.size), plan.new_kernels(), *plan.limits)
    runner = Runner(model, plan.num_blocks, plan.block_size)
    leader.send(model.kernels.numerics)  # it is ready
    leader.recv()  # so is everyone else: nobody waits in the group for one that failed to load
    model.kernels = SummingKernels(model, Group(connect_to_store(port), rank, plan.size, device))
    follow(leader, runner)


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):  # however the leader goes, its workers go with it
        work(Connection(line_to_parent().detach()))
    os._exit(0)  # there is nothing to save, and the leader is waiting
