"""Make the parts of an engine that depend on the kind of model. This is the Llama family's way."""

from collections.abc import Callable
from typing import Any

from kestrel.base.extras import require_torch
from kestrel.devices import replays_graphs
from kestrel.engine.cache import Cache
from kestrel.engine.engine import Engine
from kestrel.engine.graphs import GraphRunner
from kestrel.engine.pool import BlockPool
from kestrel.engine.runner import Runner
from kestrel.engine.scheduler import Scheduler
from kestrel.hybrid.experts import model_class
from kestrel.kernels.interface import Kernels, device_type
from kestrel.model.checkpoint import Checkpoint
from kestrel.model.config import read_eos_ids
from kestrel.model.llama import Llama
from kestrel.options import Options
from kestrel.parallel.shard import Shard
from kestrel.parts import Parts


class Builder:
    """`assemble` calls its methods in order. `new_kernels` and `threads` are for workers."""

    def __init__(
        self, options: Options, parts: Parts, kernels: Kernels,
        new_kernels: Callable[[], Kernels], threads: int,
    ) -> None:  # fmt: skip
        self.options, self.parts, self.kernels = options, parts, kernels
        self.new_kernels, self.threads = new_kernels, threads

    def checkpoint(self) -> Checkpoint:
        """The whole checkpoint, or this process's shard of it."""
        options, parts = self.options, self.parts
        if (size := options.tensor_parallel_size) == 1:
            return parts.checkpoint(options.model, options.revision)
        own = parts.runner or parts.model is not Llama or parts.checkpoint is not Checkpoint
        if own or not isinstance(options.kernels, str):
            raise ValueError(
                "With tensor_parallel_size above 1, workers build their own model, kernels and "
                "runner. Choose the kernels by name, and leave out any model, checkpoint or runner "
                "of yours."
            )
        require_torch("Tensor parallelism")
        import torch

        if device_type(self.kernels) == "cuda" and size > (gpus := torch.cuda.device_count()):
            raise ValueError(
                f"tensor_parallel_size is {size}, and each needs a GPU. There are {gpus}."
            )
        return Shard(options.model, 0, size, options.revision)

    def model(self, checkpoint: Any, *limits: int) -> Any:
        new_model = model_class(checkpoint.config, self.kernels, self.parts.model)
        return new_model(checkpoint, self.kernels, *limits)

    def runner(self, checkpoint: Checkpoint, model: Any, blocks: int) -> tuple[Any, int]:
        """The runner, and the blocks in its pool."""
        size, block_size = self.options.tensor_parallel_size, self.options.block_size
        if size == 1:
            graphs = replays_graphs(self.kernels) and not checkpoint.config.experts
            new_runner = self.parts.runner or (GraphRunner if graphs else Runner)
            return new_runner(model, blocks, block_size), blocks
        from kestrel.parallel.leader import Leader, Plan  # they import PyTorch

        limits = model.max_len, model.max_tokens, model.max_seqs
        workers = size, self.new_kernels, self.threads
        return Leader(model, Plan(checkpoint.folder, *workers, limits, blocks, block_size)), blocks

    def scheduler(
        self, runner: Any, pool: BlockPool, cache: Cache, max_seqs: int, max_tokens: int
    ) -> Scheduler:
        return self.parts.scheduler(pool, cache, max_seqs, max_tokens)

    def eos_ids(self, checkpoint: Any) -> frozenset[int]:
        return read_eos_ids(checkpoint.folder)

    def engine(self, *arguments: Any) -> Engine:
        return self.parts.engine(*arguments)
