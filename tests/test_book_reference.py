"""The API reference lists what readers call, as Python would describe it."""

import ast
import inspect
from importlib import import_module
from pathlib import Path

import pytest

import kestrel
import kestrel.course
from kestrel.course.grading.notebook import read_cells
from kestrel.course.manifest import DAYS
from tools.book.api import read
from tools.book.reference import sections

ROOT = Path(__file__).parents[1]
LISTED = [(anchor, entry, x.heading) for x in sections() for anchor, entry in x.entries]
ENTRIES = {anchor: entry for anchor, entry, _ in LISTED if entry.kind != "module"}
HEADINGS = {anchor: heading for anchor, _, heading in LISTED}
MODULES = {entry.name for _, entry, _ in LISTED if entry.kind == "module"}
SOURCES = [read(ROOT / f"{name.replace('.', '/')}.py") for name in MODULES]


def imported_by_chapters():
    for path in ROOT.glob("notebooks/*.ipynb"):
        code = [s for cell in read_cells(path) if cell.kind == "code" for s in cell.statements()]
        for node in ast.walk(ast.Module(code, [])):
            if isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_function_and_class_that_a_chapter_imports_has_an_entry():
    defined = {
        each.path
        for source in SOURCES
        for each in source.members.values()
        if not each.is_alias and (each.is_function or each.is_class)
    }
    wanted = defined.intersection(imported_by_chapters())
    assert len(wanted) > 100
    assert sorted(wanted - ENTRIES.keys()) == [], "Give each a docstring."


@pytest.mark.parametrize("package", [kestrel, kestrel.course])
def test_what_a_package_exports_is_there_with_its_real_arguments_and_methods(package):
    for name in package.__all__:
        thing = getattr(package, name)
        home = f"{thing.__module__}.{name}"
        shown = ast.parse(f"def f{ENTRIES[home].arguments}: ...").body[0].args
        real = inspect.signature(thing).parameters.values()
        assert {a.arg for a in ast.walk(shown) if isinstance(a, ast.arg)} == {p.name for p in real}
        defaults = [x for x in shown.defaults + shown.kw_defaults if x]
        assert len(defaults) == sum(p.default is not p.empty for p in real)
        for method, _ in inspect.getmembers(thing, inspect.isfunction):
            assert method.startswith("_") or name == "Parts" or f"{home}.{method}" in ENTRIES


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("cache.store.DiskStore.save", "(fingerprint, parent, kv)"),
        ("course.reader.my_kestrel.my_engine", "(*names, **options)"),
        ("engine.params.SamplingParams", "(*, max_tokens=256, temperature=1.0,"),
        ("llm.LLM", "(model='HuggingFaceTB/SmolLM2-135M-Instruct', *, device='auto',"),
        ("kernels.cpu.tile.fma", "(a, b, c)"),  # without the argument that numba gives
        ("course.labs.rehearsal.Recorder", "(pool, cache,"),
    ],
)
def test_arguments_are_as_a_caller_writes_them(name, start):
    assert ENTRIES[f"kestrel.{name}"].arguments.startswith(start)


@pytest.mark.parametrize(
    ("name", "module", "giver"),
    [
        ("cache.store.DiskStore.save", "cache.tiers", "Store"),
        ("cache.tiered.TieredCache.flush", "engine.cache", "Cache"),
        ("kernels.cpu.kernel_set.CpuKernels.matmul", "kernels.interface", "Kernels"),
        ("course.labs.rehearsal.Recorder.add", "engine.scheduler", "Scheduler"),
    ],
)
def test_a_method_with_no_sentence_has_its_bases_or_its_protocols(name, module, giver):
    method = getattr(getattr(import_module(f"kestrel.{module}"), giver), name.rpartition(".")[2])
    assert ENTRIES[f"kestrel.{name}"].sentence == method.__doc__


def test_a_helper_with_no_sentence_is_left_out():
    assert "kestrel.kernels.cpu.tile.splat" not in ENTRIES
    assert all(entry.sentence for entry in ENTRIES.values())


@pytest.mark.parametrize(
    ("name", "day"),
    [
        ("kernels.interface.make_batch", 21),  # the reader writes it
        ("kernels.cpu.fused.rope", 18),
        ("cache.tree.PrefixTree.evict", 26),
        ("cache.blockfile.decode", 28),  # the chapter prints it
        ("cache.eviction.LRU", 26),
        ("kernels.interface.Span", 19),  # its docstring names the day
        ("kernels.interface.Batch.map", 21),  # its class's day
        ("kernels.interface.Kernels", 18),  # its module's day
        ("cache.tree.PrefixTree", 24),
    ],
)
def test_an_entry_is_under_the_day_that_teaches_it(name, day):
    assert HEADINGS[f"kestrel.{name}"] == DAYS[day].heading


def test_every_entry_is_listed_once_and_under_its_own_module():
    assert len(HEADINGS) == len(LISTED)
    for anchor, entry, _ in LISTED:
        if entry.kind == "module":
            module = entry.name
        else:
            assert anchor == f"{module}.{entry.name}"
