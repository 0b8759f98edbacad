"""The days of the course, and the day that introduces each module of the package."""

import ast
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
# A wheel has them inside the package, where setup.py puts them. The source has them beside it.
CHAPTERS = (PACKAGE if (PACKAGE / "notebooks").is_dir() else PACKAGE.parent) / "notebooks"
APPENDIX = 31  # the first. Others are numbered on from it
PARTS = {  # by first day
    1: "I. The CPU's caches",
    7: "II. Loop transforms",
    12: "III. The GPU's memories",
    17: "IV. An engine",
    24: "V. An engine that remembers",
    29: "VI. Put it to work",
}
# These put the finished engine together, or teach it, so they may import from any day.
EXEMPT = (
    "kestrel.course",
    "kestrel.browser",
    "kestrel.kernels.wasm",
    "kestrel.assembly",
    "kestrel.builder",
    "kestrel.hybrids",
    "kestrel.drafts",
    "kestrel.options",
    "kestrel.parts",
    "kestrel.tiers",
    "kestrel.devices",
    "kestrel.llm",
    "kestrel.cli",
)


@dataclass(frozen=True)
class Day:
    number: int
    slug: str
    title: str

    @property
    def notebook(self) -> str:
        return f"day{self.number:02}_{self.slug}.ipynb"

    @property
    def heading(self) -> str:
        return f"{self.name}: {self.title}"

    @property
    def name(self) -> str:
        return f"{'Appendix' if self.number >= APPENDIX else 'Day'} {self.number}"

    @property
    def part(self) -> str:
        return PARTS[max(first for first in PARTS if first <= self.number)]


DAYS = {
    day.number: day
    for day in (
        Day(1, "memory_wall", "The memory wall"),
        Day(2, "lines_and_locality", "Lines and locality"),
        Day(3, "cache_in_software", "A cache in software"),
        Day(4, "data_layout", "Data layout"),
        Day(5, "threads_and_pages", "Threads and pages"),
        Day(6, "find_the_bottleneck", "Find the bottleneck"),
        Day(7, "interchange", "Interchange"),
        Day(8, "tiling", "Tiling"),
        Day(9, "unrolling_and_vectors", "Unrolling and vectors"),
        Day(10, "fusion_and_distribution", "Fusion and distribution"),
        Day(11, "all_five_at_once", "All five at once"),
        Day(12, "global_memory", "Global memory"),
        Day(13, "shared_memory", "Shared memory"),
        Day(14, "registers", "Registers"),
        Day(15, "constant_and_texture", "Constant and texture memory"),
        Day(16, "online_softmax", "Online softmax"),
        Day(17, "tokens_and_attention", "Tokens and attention"),
        Day(18, "whole_model", "A whole model"),
        Day(19, "kv_cache", "The KV cache"),
        Day(20, "pages", "Pages"),
        Day(21, "paged_attention", "Paged attention"),
        Day(22, "scheduler", "The scheduler"),
        Day(23, "sampling", "Sampling and sameness"),
        Day(24, "prefix_fingerprints", "Prefix fingerprints"),
        Day(25, "prompts_that_hit", "Prompts that hit"),
        Day(26, "eviction", "Eviction"),
        Day(27, "across_restarts", "Across restarts"),
        Day(28, "surviving_crashes", "Surviving crashes"),
        Day(29, "cost_of_a_step", "The cost of a step"),
        Day(30, "serve", "Serve it"),
        Day(APPENDIX, "more_than_one_device", "More than one device"),
        Day(32, "fewer_bytes", "Fewer bytes"),
        Day(33, "guess_and_check", "Guess and check"),
        Day(34, "more_than_one_machine", "More than one machine"),
        Day(35, "not_every_token_has_kv", "When not every token has KV"),
    )
}


@dataclass(frozen=True)
class Module:
    name: str  # such as "kestrel.cache.tree"
    path: Path
    job: str
    day: int


@cache
def modules() -> dict[str, Module]:
    """A module's docstring starts with its job and its day, as in "Do this (day 24)."."""
    found = {}
    for path in sorted(PACKAGE.rglob("[!_]*.py")):
        name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        if not name.startswith(EXEMPT):
            docstring = ast.get_docstring(ast.parse(path.read_bytes())) or ""
            if not (match := re.match(r"(.*) \((?:day|appendix) (\d+)\)\.", docstring)):
                raise ValueError(f'The first line of {name}\'s docstring must end in "(day N).".')
            found[name] = Module(name, path, match[1], int(match[2]))
    return found
