"""A runner that does its own share of each step, and has its workers do theirs (appendix 31)."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np
import torch

from kestrel.engine.runner import Runner
from kestrel.kernels.interface import Array, Span
from kestrel.model.llama import Llama
from kestrel.parallel.group import Group, create_store, device_of
from kestrel.parallel.summing import SummingKernels
from kestrel.parallel.team import Team
from kestrel.parallel.worker import Plan


class WorkerError(RuntimeError):
    """The workers are gone, and their share of every block with them."""


class Leader(Runner):
    """Block n is the same tokens in every process, so one pool and one cache serve them all."""

    def __init__(self, model: Llama, plan: Plan) -> None:
        super().__init__(model, plan.num_blocks, plan.block_size)
        self.block_bytes *= plan.size  # to the disk tier, a block is everyone's shares in a row
        self.group: Group | None = None
        self.failure = ""
        store, device = create_store(), torch.device(self.kernels.device)
        self.team = Team(plan.size - 1)
        with self._together():
            for rank, pipe in enumerate(self.team.pipes, 1):
                pipe.send((plan, rank, store.port, device_of(rank, device)))
            theirs = self.team.replies(seconds=None)  # loading takes as long as it takes
            self.team.tell("join")
            self.group = Group(store, 0, plan.size, device)
        each = [self.kernels.numerics, *theirs]  # a kernel may have been replaced on one card only
        self.numerics = each[0] if len(set(each)) == 1 else " and ".join(each)
        model.kernels = SummingKernels(model, self.group)

    def forward(self, spans: list[Span]) -> Array:
        with self._together():
            self.team.tell("forward", spans)
            return super().forward(spans)

    def copy_block(self, block: int) -> Callable[[], np.ndarray]:
        try:
            with self._together():
                self.team.tell("copy", block)
                own, others = super().copy_block(block), self.team.replies()
        except WorkerError:
            return self._refuse  # on the writer's thread, where a failure costs only a warning
        return lambda: np.concatenate([own(), *others])

    def fill_block(self, block: int, data: np.ndarray) -> None:
        own, *others = np.split(data, 1 + len(self.team.pipes))
        # A failure waits for `forward`: the cache is in the middle of its bookkeeping.
        with suppress(WorkerError), self._together():
            for pipe, share in zip(self.team.pipes, others, strict=True):
                pipe.send(("fill", block, share))
            super().fill_block(block, own)

    def close(self) -> list[str]:  # type: ignore[override]
        """Return what went wrong with each worker that did not simply leave."""
        if self.group:
            self.group.close()
        return self.team.stop() or []

    @contextmanager
    def _together(self) -> Iterator[None]:
        """After any failure the processes are out of step, and would add up the wrong arrays."""
        if self.failure:
            self._refuse()
        try:
            yield
        except (EOFError, OSError) as error:
            self.failure = ", and ".join(self.close()) or "a worker left"
            raise self._error() from error
        except BaseException as error:
            self.close()
            self.failure = f"a step ended in {type(error).__name__}"
            raise

    def _refuse(self) -> np.ndarray:
        raise self._error()

    def _error(self) -> WorkerError:
        return WorkerError(f"Tensor parallelism has stopped: {self.failure}. Make a new LLM.")
