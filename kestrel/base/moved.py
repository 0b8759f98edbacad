"""The one table of names that a release used, and where each is now.

Readers have copied notebooks and saved parts that use the old names, so an entry is never removed.
Nothing in Kestrel itself uses one. All names here are inside `kestrel`.
"""

from typing import Any

# A folder's entry covers the modules in it that have none of their own.
MODULES = {
    "measure": "lessons.measure",
    "measure.machine": "base.machine",
    "measure.cachegrind": "lessons.profiling.cachegrind",
    "measure.perf": "lessons.profiling.perf",
    "measure.fragmentation": "lessons.decoding.fragmentation",
    "locality": "lessons.locality",
    "loops": "lessons.loops",
    "gpu": "lessons.gpu",
    "traffic": "lessons.traffic",
    "model.attention": "lessons.decoding.attention",
    "model.plain": "lessons.decoding.plain",
    "engine.naive": "lessons.decoding.naive",
    "engine.contiguous": "lessons.decoding.contiguous",
    "engine.paged": "lessons.decoding.paged",
    "cache.soak": "lessons.crashes.soak",
    "course.faults": "lessons.crashes.faults",
    "course.exercise": "course.checking.exercise",
    "course.extract": "course.checking.extract",
    "course.exercises.kernel_checks": "course.exercises.heavy.kernel_checks",
    "course.drawing": "course.display.drawing",
    "course.knobs": "course.display.knobs",
    "course.package_map": "course.display.package_map",
    "course.palette": "course.display.palette",
    "course.picture": "course.display.picture",
    "course.plots": "course.display.plots",
    "course.source": "course.display.source",
    "course.stepper": "course.display.stepper",
    "course.notebook": "course.grading.notebook",
    "course.gpu_lab": "course.labs.gpu_lab",
    "course.handbook": "course.labs.handbook",
    "course.helpdesk": "course.labs.helpdesk",
    "course.rehearsal": "course.labs.rehearsal",
    "course.sealed": "course.labs.sealed",
    "course.traces": "course.labs.traces",
    "course.my_kestrel": "course.reader.my_kestrel",
    "course.my_part": "course.reader.my_part",
    "course.today": "course.reader.today",
}

# {a module, by today's name: {a name that it had: "module:name" today}}
NAMES = {
    "assembly": {
        "DEFAULT_MODEL": "model.hub:DEFAULT_MODEL",
        "DTYPES": "devices:DTYPES",
        "MAX_POOL_TOKENS": "devices:MAX_POOL_TOKENS",
        "choose_kernels": "devices:choose_kernels",
    },
    "course.reader.my_kestrel": {
        name: f"course.reader.saved:{name}" for name in ("folder", "path_of", "load", "save")
    },
    "course.grading.judge": {
        "Check": "course.grading.private:Check",
        "private_checks": "course.grading.private:private_checks",
        "judge_cells": "course.grading.marking:judge_cells",
    },
    "course.grading.sheet": {"set_aside": "course.grading.outputs:set_aside"},
    "course.grading.submissions": {"SLUGS": "course.grading.owners:SLUGS"},
    "llm": {"COUNTERS": "engine.engine:COUNTERS"},
    "model.rope": {"apply_rope": "kernels.reference:apply_rope"},
    "serve.protocol": {
        "NEUTRAL": "serve.fields:NEUTRAL",
        "HARMLESS": "serve.fields:HARMLESS",
        "Ask": "serve.protocol:GenerationRequest",
        "ChatAsk": "serve.protocol:ChatCompletionRequest",
        "TextAsk": "serve.protocol:CompletionRequest",
    },
    "parallel.group": {
        "PATIENCE": "parallel.group:TIMEOUT",
        "open_meeting": "parallel.group:create_store",
        "join_meeting": "parallel.group:connect_to_store",
    },
    "lessons.loops.unrolling": {"vector_dot": "lessons.loops.vector_sums:vector_dot"},
    "lessons.traffic.log": {
        name: f"lessons.traffic.shapes:{name}" for name in ("EXAMPLE", "ROLES")
    },
    "lessons.crashes.soak": {"PATIENCE": "lessons.crashes.soak:TIMEOUT_SECONDS"},
    "course.labs.traces": {"PATIENCE_SECONDS": "course.labs.traces:TIMEOUT_SECONDS"},
}
NOW_HEAVY = {  # from `course.exercises.dayNN` to `course.exercises.heavy.dayNN`
    "day04": "Z VZ fall_soa",
    "day06": "SMALL_CACHE MOST_ACCESSES MOST_MISSES",
    "day07": "SMALL traced traced_product",
    "day08": "SMALL",
    "day09": "MARGIN fenced require_numba require_vectors vector_squares",
    "day10": "EPS",
    "day11": "BF16_NAN UNTOUCHED CASES",
    "day12": "column_sums",
    "day13": "tile_product",
    "day14": "lean_centre",
    "day17": "random_tensor require_tensor close causal_attention look_one_back",
    "day19": "LAYERS KV_HEADS CAPACITY HEAD_DIM",
    "day20": "make_private",
    "day21": "CASES paged_attention",
    "day25": "GOAL MOST_LOST help_desk_prompt",
}
for day, names in NOW_HEAVY.items():
    home = f"course.exercises.heavy.{day}"
    NAMES[f"course.exercises.{day}"] = {name: f"{home}:{name}" for name in names.split()}
NAMES["course.exercises.day10"]["SMALL"] = "course.exercises.heavy.row_passes:SMALL"

# {module: {class: {an attribute that it had: its name today}}}
ATTRIBUTES = {
    "engine.request": {"Request": {"blocks": "block_table"}},
    "engine.pool": {"BlockPool": {"references": "ref_count"}},
    "kernels.interface": {"Span": {"blocks": "block_table"}},
    "lessons.gpu.worker": {"Worker": {"patience": "timeout"}},
}

# {module: {class or method: {an argument that it had: its name today}}}
ARGUMENTS = {
    "kernels.interface": {"Span.__init__": {"blocks": "block_table"}},
    "lessons.gpu.worker": {"Worker.__init__": {"patience": "timeout"}},
    "serve.app": {"Api.answer": {"ask": "body"}, "Api.new_job": {"ask": "body"}},
    "serve.replies": {"TextReply.__init__": {"ask": "body"}},
    "parallel.group": {"Group.__init__": {"meeting": "store"}},
}


def ref_count_of(pool: Any) -> list[int]:
    """A reader's own pool is no subclass of ours, and may have the old name alone."""
    return pool.ref_count if hasattr(pool, "ref_count") else pool.references
