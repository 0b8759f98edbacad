"""Put an engine together from its parts."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from typing import Any

from kestrel.base.forks import note_threads, refuse_a_fork
from kestrel.base.limits import usable_cpus
from kestrel.builder import Builder
from kestrel.cache.identity import IN_MEMORY
from kestrel.cache.store import DiskStore
from kestrel.devices import (
    blocks_that_fit,
    device_sampler,
    engine_kernels,
    release_device_memory,
    room_for,
    survives_a_fork,
)
from kestrel.drafts import check_draft, proposers_for
from kestrel.engine.engine import Engine
from kestrel.engine.grammar import Grammars
from kestrel.engine.intake import Intake
from kestrel.engine.steering import Steered
from kestrel.engine.text import TextStream
from kestrel.hybrids import HybridBuilder, runs_as_hybrid
from kestrel.model.tokenizer import Tokenizer
from kestrel.options import Options
from kestrel.parts import Parts
from kestrel.speculation.chooser import Chooser
from kestrel.speculation.costs import measure_costs
from kestrel.speculation.guessing import GuessingRunner
from kestrel.speculation.record import MOST_GUESSES
from kestrel.tiers import connect, new_cache


def assemble(options: Options, parts: Parts) -> Engine:
    refuse_a_fork()
    if parts.store is not DiskStore and options.cache_dir is None:
        warnings.warn(
            "The store in `parts` is not used, because there is no cache_dir for it to keep "
            "blocks in. Pass cache_dir too.",
            stacklevel=3,
        )
    connection = connect(options.cache_url)
    check_draft(options, parts)
    size = options.tensor_parallel_size
    threads = max(1, (options.num_threads or usable_cpus()) // size)
    chosen = options.kernels, options.device, options.dtype, threads
    new_kernels = partial(engine_kernels, *chosen, options.quantization, options.kv_cache_dtype)
    release_device_memory()  # an engine that was dropped, and not closed, may still fill the card
    kernels = new_kernels()
    if not survives_a_fork(kernels):
        note_threads()
    new_builder = HybridBuilder if runs_as_hybrid(options, parts, kernels) else Builder
    build = new_builder(options, parts, kernels, new_kernels, threads)
    checkpoint = build.checkpoint()
    config, folder = checkpoint.config, checkpoint.folder
    max_len = options.max_model_len or config.max_len
    if max_len > config.max_len:
        raise ValueError(f"max_model_len is {max_len}, but this model's limit is {config.max_len}.")
    max_tokens = options.max_num_batched_tokens
    max_seqs = min(options.max_num_seqs, max_tokens)
    proposers = proposers_for(options, parts, kernels, threads, max_len, config.vocab_size)
    max_rows = min(max_seqs + MOST_GUESSES, max_tokens) if proposers else max_seqs  # of logits

    with ThreadPoolExecutor(1) as background:
        digest = checkpoint.start_digest(background) if options.stores_blocks else None
        tokenizer = Tokenizer(folder) if (folder / "tokenizer.json").exists() else None
        with room_for(f"this model, with max_num_batched_tokens={max_tokens:,}"):
            model = build.model(checkpoint, max_len, max_tokens, max_rows)

    block_size = options.block_size
    with room_for(f"a KV pool with num_blocks={options.num_blocks}, block_size={block_size}"):
        num_blocks = options.num_blocks or blocks_that_fit(model, block_size, size)
        runner, num_blocks = build.runner(checkpoint, model, num_blocks)
        pool = parts.pool(num_blocks, block_size)
    weights = digest() if digest else IN_MEMORY
    cache = new_cache(options, parts, pool, runner, weights, connection)
    scheduler = build.scheduler(runner, pool, cache, max_seqs, max_tokens)
    eos_ids = build.eos_ids(checkpoint)
    if tokenizer and tokenizer.eos_id is not None:  # a fine-tune may name it there alone
        eos_ids |= {tokenizer.eos_id}
    grammars = Grammars(tokenizer, config.vocab_size, eos_ids) if tokenizer else None
    pool_tokens = num_blocks * block_size
    intake = Intake(tokenizer, TextStream, config.vocab_size, max_len, pool_tokens, grammars)
    sampler = Steered(parts.sampler or device_sampler(kernels), kernels.upload)
    speculation: Any = nullcontext
    if proposers:
        chooser = Chooser(proposers, measure_costs(runner), max_len, config.vocab_size)
        speculation = parts.speculation(GuessingRunner(runner, scheduler, chooser))
        runner = speculation.runner
    return build.engine(intake, scheduler, runner, sampler, eos_ids, speculation, parts.custom())
