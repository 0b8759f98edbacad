"""Choose the parts and the memory of a hybrid model's engine, or refuse it (appendix 35)."""

from collections.abc import Iterator
from typing import Any

from kestrel.base.rounding import cdiv
from kestrel.builder import Builder
from kestrel.devices import MAX_POOL_TOKENS
from kestrel.engine.cache import Cache
from kestrel.engine.pool import BlockPool
from kestrel.hybrid.checkpoint import MODELS, HybridCheckpoint, read_hybrid_config
from kestrel.hybrid.config import FULL, HybridConfig
from kestrel.hybrid.engine import HybridEngine
from kestrel.hybrid.mistral import MistralConfig
from kestrel.hybrid.model import HybridModel
from kestrel.hybrid.runner import HybridRunner
from kestrel.hybrid.scheduler import HybridScheduler
from kestrel.hybrid.slots import Kind, Slots
from kestrel.hybrid.states import States
from kestrel.hybrid.windows import Windows
from kestrel.kernels.cpu.turns import safe_in_threads
from kestrel.kernels.interface import Kernels, block_bytes, device_type
from kestrel.model.checkpoint import Checkpoint
from kestrel.model.hub import locate
from kestrel.options import Options
from kestrel.parts import Parts

FEWEST_SNAPSHOTS = 32  # with `num_blocks`: enough for a few requests and their resume points
# These know of one pool, whose every block has KV for every layer.
PLAIN_PARTS = "model", "runner", "scheduler", "engine", "cache", "tiered_cache", "store"


def runs_as_hybrid(options: Options, parts: Parts, kernels: Kernels) -> bool:
    """Mistral can also run as a Llama, with its window as its context."""
    # A checkpoint of one's own reads the settings, and refuses what it must.
    if parts.checkpoint is not Checkpoint or not (config := _config(options)):
        return False
    obstacles, advice = list(_obstacles(options, parts, kernels)), "Leave it out"
    if isinstance(config, MistralConfig):
        own = parts.custom() or not isinstance(options.kernels, str)
        stays = obstacles or own or device_type(kernels) != "cpu"  # a GPU is faster as a Llama
        if (options.max_model_len or (0 if stays else config.max_len)) <= config.window:
            return False
        advice += f", or keep max_model_len within {config.window}"
    if obstacles:
        raise ValueError(f"{obstacles[0]} does not work with {described(config)}. {advice}.")
    return True


class HybridBuilder(Builder):
    def checkpoint(self) -> HybridCheckpoint:
        return HybridCheckpoint(self.options.model, self.options.revision, _config(self.options))

    def model(self, checkpoint: HybridCheckpoint, *limits: int) -> HybridModel:
        """The kernels of these layers are imported, and compiled, only now."""
        added: Any
        kernels = self.kernels
        if hasattr(kernels, "paged_attention"):
            from kestrel.kernels.hybrid.kernel_set import CpuHybridKernels

            added = safe_in_threads(CpuHybridKernels(kernels))  # type: ignore[arg-type]
        else:
            from kestrel.kernels.hybrid.reference import ReferenceHybridKernels

            added = ReferenceHybridKernels(kernels)
        return MODELS[type(checkpoint.config)](checkpoint, kernels, added, *limits)

    def runner(
        self, checkpoint: Checkpoint, model: HybridModel, blocks: int
    ) -> tuple[HybridRunner, int]:
        """The runner, and the blocks in its first pool.

        `blocks` is `num_blocks`, or else how many would fit if every layer had full attention. In
        that case each pool gets half of the memory.
        """
        options, config, size = self.options, model.config, self.options.block_size
        kind: Kind = Windows(model, size) if config.window else States(model, size)
        kv_bytes = block_bytes(model.kernels, config.shape_of(FULL, 1, size))
        slot_bytes, most = max(kind.slot_bytes, 1), MAX_POOL_TOKENS // size
        if options.num_blocks:
            snapshots = max(blocks * kv_bytes // slot_bytes, FEWEST_SNAPSHOTS)
            slots = blocks if config.window else snapshots
        else:
            memory = blocks * block_bytes(model.kernels, config.kv_shape(1, size))
            share = memory // 2 if kv_bytes else memory
            blocks = max(1, min(share // kv_bytes, most)) if kv_bytes else blocks
            slots = max(share // slot_bytes, kind.fewest)
        # More than these could never be in use.
        slots = min(slots, blocks if config.window else blocks + kind.fewest * options.max_num_seqs)
        if not kv_bytes and slots >= kind.fewest:  # blocks are only numbers, and limit nothing
            longest = cdiv(model.max_len, size)
            blocks = max(longest, min(longest * options.max_num_seqs, most))
        return HybridRunner(model, blocks, size, Slots(kind, slots, size)), blocks

    def scheduler(
        self, runner: HybridRunner, pool: BlockPool, cache: Cache, max_seqs: int, max_tokens: int
    ) -> HybridScheduler:
        return HybridScheduler(pool, cache, max_seqs, max_tokens, runner.slots)

    def eos_ids(self, checkpoint: HybridCheckpoint) -> frozenset[int]:
        return super().eos_ids(checkpoint).union(checkpoint.text_eos_ids())

    def engine(self, *arguments: Any) -> HybridEngine:
        return HybridEngine(*arguments)


def _config(options: Options) -> Any:
    return read_hybrid_config(locate(options.model, weights=False, revision=options.revision))


def _obstacles(options: Options, parts: Parts, kernels: Kernels) -> Iterator[str]:
    if options.tensor_parallel_size > 1:
        yield "tensor_parallel_size above 1"
    if getattr(kernels, "kv_cache_dtype", "auto") != "auto":
        yield "kv_cache_dtype='int8'"
    for name in PLAIN_PARTS:
        if getattr(parts, name) is not getattr(Parts(), name):
            yield f"Your own {name} in `parts`"
    if isinstance(kernels.dtype, str) and not hasattr(kernels, "paged_attention"):
        yield f"The kernel set {type(kernels).__name__}"  # it is neither numba's nor PyTorch's


def described(config: HybridConfig) -> str:
    return f"a model with {'sliding windows' if config.window else 'recurrent layers'}"
