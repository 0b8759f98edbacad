"""Choose the parts for this machine, and put an engine together from them."""

import gc
import os
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import torch

from kestrel.base.limits import usable_cpus, usable_memory
from kestrel.cache.eviction import Policy
from kestrel.cache.fingerprint import Fingerprints, fingerprints
from kestrel.cache.identity import IN_MEMORY, identity
from kestrel.cache.policies import POLICIES
from kestrel.cache.prefix import PrefixCache
from kestrel.cache.store import DiskStore, Store
from kestrel.cache.tiered import TieredCache
from kestrel.engine.cache import Cache
from kestrel.engine.device_sampler import sample_on_device
from kestrel.engine.engine import Engine, Sampler
from kestrel.engine.graphs import GraphRunner
from kestrel.engine.intake import Intake
from kestrel.engine.params import require_int
from kestrel.engine.pool import BlockPool
from kestrel.engine.runner import Runner
from kestrel.engine.sampler import sample
from kestrel.engine.scheduler import Scheduler
from kestrel.engine.text import TextStream
from kestrel.kernels.interface import Kernels, block_bytes
from kestrel.kernels.reference import ReferenceKernels
from kestrel.model.checkpoint import Checkpoint
from kestrel.model.config import read_eos_ids
from kestrel.model.llama import Llama
from kestrel.model.tokenizer import Tokenizer
from kestrel.parallel.leader import Leader
from kestrel.parallel.shard import Shard
from kestrel.parallel.worker import Plan

DTYPES = {"bfloat16": torch.bfloat16, "float16": torch.float16, "float32": torch.float32}
MAX_POOL_TOKENS = 1 << 21  # the most that `num_blocks=None` asks for


@dataclass(frozen=True, kw_only=True)
class Parts:
    """The seams. Name a part of your own, and the engine runs it in place of Kestrel's."""

    fingerprints: Fingerprints = field(default=fingerprints)
    pool: Callable[[int, int], BlockPool] = BlockPool
    scheduler: Callable[[BlockPool, Cache, int, int], Scheduler] = Scheduler
    store: Callable[[Path, int], Store] = DiskStore
    sampler: Sampler | None = None  # None: the one that suits the device
    runner: Callable[[Llama, int, int], Runner] | None = None
    model: type[Llama] = Llama
    engine: type[Engine] = Engine
    cache: type[PrefixCache] = PrefixCache
    tiered_cache: type[TieredCache] = TieredCache  # with cache_dir, it goes on top of `cache`


@dataclass(frozen=True, kw_only=True)
class Options:
    """`LLM`'s arguments, checked. docs/api.md says what each does."""

    model: str | os.PathLike[str]
    device: str
    dtype: str
    block_size: int
    num_blocks: int | None
    max_num_seqs: int
    max_num_batched_tokens: int
    enable_prefix_caching: bool
    eviction: str | Policy
    cache_dir: str | os.PathLike[str] | None
    cache_bytes: int
    tensor_parallel_size: int
    max_model_len: int | None
    num_threads: int | None
    kernels: str | Kernels

    def __post_init__(self) -> None:
        for name in (
            "block_size",
            "max_num_seqs",
            "max_num_batched_tokens",
            "tensor_parallel_size",
        ):
            require_int(name, getattr(self, name))
        for name in ("num_blocks", "max_model_len", "num_threads"):
            if getattr(self, name) is not None:
                require_int(name, getattr(self, name))
        require_int("cache_bytes", self.cache_bytes, least=0)
        if not isinstance(self.eviction, Policy):
            _require_one_of("eviction", self.eviction, *POLICIES)
        if self.cache_dir is not None and not self.enable_prefix_caching:
            raise ValueError("cache_dir stores the prefix cache: it needs enable_prefix_caching.")


def _require_one_of(name: str, value: object, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}; not {value!r}.")


def choose_kernels(
    kernels: str | Kernels = "auto",
    device: str = "auto",
    dtype: str = "auto",
    num_threads: int | None = None,
) -> Kernels:
    _require_one_of("device", device, "auto", "cpu", "cuda")
    _require_one_of("dtype", dtype, "auto", *DTYPES)
    if not isinstance(kernels, str) and hasattr(kernels, "numerics"):
        if device not in ("auto", kernels.device.type) or (
            dtype != "auto" and DTYPES[dtype] != kernels.dtype
        ):
            raise ValueError(f"That kernel set is for {kernels.dtype} on {kernels.device}.")
        return kernels
    _require_one_of("kernels", kernels, "auto", "cpu", "cpu-dot", "triton", "reference")
    cpu_only = kernels in ("cpu", "cpu-dot")
    if device == "auto":
        device = "cuda" if not cpu_only and torch.cuda.is_available() else "cpu"
    if device == "cuda" and (cpu_only or not torch.cuda.is_available()):
        raise ValueError("device='cuda' needs a GPU that PyTorch can see, and GPU kernels.")
    if dtype == "auto":
        old_card = device == "cuda" and torch.cuda.get_device_capability() < (8, 0)
        dtype = "float16" if old_card else "bfloat16"
    if kernels == "reference":
        return ReferenceKernels(DTYPES[dtype], device)
    # Imported late: a CPU needs no Triton, and a GPU need not wait for numba.
    if kernels == "triton" or device == "cuda":
        from kestrel.kernels.triton.kernel_set import TritonKernels

        return TritonKernels(DTYPES[dtype], device)
    from kestrel.kernels.cpu.dot import DOT_PAYS, HAS_DOT, DotKernels
    from kestrel.kernels.cpu.kernel_set import CpuKernels

    if kernels == "cpu-dot" and not HAS_DOT:
        raise ValueError("kernels='cpu-dot' needs a CPU with AVX512-BF16. Use 'cpu' on this one.")
    if kernels == "cpu-dot" or (kernels == "auto" and dtype == "bfloat16" and DOT_PAYS):
        return DotKernels(DTYPES[dtype], num_threads)
    return CpuKernels(DTYPES[dtype], num_threads)


def assemble(options: Options, parts: Parts) -> Engine:
    if parts.store is not DiskStore and options.cache_dir is None:
        warnings.warn(
            "The store in `parts` is not used, because there is no cache_dir for it to keep "
            "blocks in. Pass cache_dir too.",
            stacklevel=3,
        )
    size = options.tensor_parallel_size
    threads = max(1, (options.num_threads or usable_cpus()) // size)
    new_kernels = partial(choose_kernels, options.kernels, options.device, options.dtype, threads)
    kernels = new_kernels()
    checkpoint = Checkpoint(options.model) if size == 1 else _first_shard(options, parts, kernels)
    config, folder = checkpoint.config, checkpoint.folder
    max_len = options.max_model_len or config.max_len
    if max_len > config.max_len:
        raise ValueError(f"max_model_len is {max_len}, but this model's limit is {config.max_len}.")
    max_tokens = options.max_num_batched_tokens
    max_seqs = min(options.max_num_seqs, max_tokens)

    with ThreadPoolExecutor(1) as background:  # hashing the weights takes as long as loading them
        digest = background.submit(checkpoint.digest) if options.cache_dir is not None else None
        tokenizer = Tokenizer(folder) if (folder / "tokenizer.json").exists() else None
        model = parts.model(checkpoint, kernels, max_len, max_tokens, max_seqs)

    on_gpu = kernels.device.type == "cuda"
    graphs = on_gpu and not isinstance(kernels, ReferenceKernels)
    block_size = options.block_size
    num_blocks = options.num_blocks or _blocks_that_fit(model, block_size, size)
    if size == 1:
        new_runner = parts.runner or (GraphRunner if graphs else Runner)
        runner = new_runner(model, num_blocks, block_size)
    else:
        limits = max_len, max_tokens, max_seqs
        plan = Plan(folder, size, new_kernels, threads, limits, num_blocks, block_size)
        runner = Leader(model, plan)
    pool = parts.pool(num_blocks, block_size)
    cache = _new_cache(options, parts, pool, runner, digest.result() if digest else IN_MEMORY)
    return parts.engine(
        Intake(tokenizer, TextStream, config.vocab_size, max_len, num_blocks * block_size),
        parts.scheduler(pool, cache, max_seqs, max_tokens),
        runner,
        parts.sampler or (sample_on_device if on_gpu else sample),
        read_eos_ids(folder),
    )


def _first_shard(options: Options, parts: Parts, kernels: Kernels) -> Shard:
    size = options.tensor_parallel_size
    if parts.runner or parts.model is not Llama or not isinstance(options.kernels, str):
        raise ValueError(
            "With tensor_parallel_size above 1, workers build their own model, kernels and runner. "
            "Choose the kernels by name, and leave out any model or runner of your own."
        )
    if kernels.device.type == "cuda" and size > (gpus := torch.cuda.device_count()):
        raise ValueError(f"tensor_parallel_size is {size}, and each needs a GPU. There are {gpus}.")
    return Shard(options.model, 0, size)


def _blocks_that_fit(model: Llama, block_size: int, processes: int) -> int:
    """Most of what is left on a GPU. A quarter on a CPU, where other programs live too."""
    if model.kernels.device.type == "cuda":
        torch.cuda.empty_cache()
        budget = torch.cuda.mem_get_info()[0] * 4 // 5
    else:
        budget = usable_memory(psutil.virtual_memory().available) // 4 // processes
    blocks = budget // block_bytes(model.kernels, model.config.kv_shape(1, block_size))
    return max(1, min(blocks, MAX_POOL_TOKENS // block_size))


def release_device_memory() -> None:
    """PyTorch keeps a GPU's freed memory for itself, where no other program can have it."""
    if torch.cuda.is_initialized():
        gc.collect()  # a cycle of references may still hold tensors
        torch.cuda.empty_cache()


def _new_cache(
    options: Options, parts: Parts, pool: BlockPool, runner: Runner, weights: str
) -> Cache:
    if not options.enable_prefix_caching:
        return Cache()
    kernels, size = runner.kernels, options.tensor_parallel_size
    key = identity(
        weights, runner.model.config, str(kernels.dtype), options.block_size, kernels.numerics, size
    )
    policy = POLICIES[options.eviction]() if isinstance(options.eviction, str) else options.eviction
    if options.cache_dir is None:
        return parts.cache(pool, policy, key, parts.fingerprints)
    store = parts.store(Path(options.cache_dir).expanduser().absolute(), options.cache_bytes)
    tiered: Any = parts.tiered_cache
    if not issubclass(tiered, parts.cache):
        tiered = type(tiered.__name__, (tiered, parts.cache), {})
    return tiered(pool, policy, key, parts.fingerprints, store, runner)
