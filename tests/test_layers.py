"""Imports point only downwards, and checking an answer imports only what the exercise needs."""

import ast
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

from kestrel.course.checking.exercise import Heavy, days_with_exercises
from kestrel.course.manifest import PACKAGE

LAYERS = [  # each may import those before it
    *("base", "kernels", "model", "schemas", "engine", "cache", "upkeep", "sharing"),
    *(
        "parallel",
        "hybrid",
        "speculation",
        "browser",
        "devices",
        "parts",
        "options",
        "tiers",
        "builder",
        "hybrids",
        "drafts",
        "assembly",
        "llm",
        "serve",
    ),
    *("lessons.measure", "lessons.locality", "lessons.profiling", "lessons.loops", "lessons.gpu"),
    *("lessons.decoding", "lessons.traffic", "lessons.crashes", "lessons.quantising"),
    *("course", "cli", "__main__"),
]


def imports(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def height(name):
    """What `kestrel` itself exports is as high as `LLM`."""
    inside = [i for i, layer in enumerate(LAYERS) if f"{name}.".startswith(f"kestrel.{layer}.")]
    return inside[0] if inside else LAYERS.index("llm") if name.startswith("kestrel") else -1


def upward(name, source):
    return [other for other in imports(source) if height(other) > height(name)]


def sources():
    for path in sorted(PACKAGE.rglob("*.py")):
        yield ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts), path.read_bytes()


def test_the_rule_sees_an_import_that_points_up():
    source = "import kestrel.kernels.interface\ndef f():\n    from kestrel.lessons import loops"
    assert upward("kestrel.engine.pool", source) == ["kestrel.lessons.loops"]
    assert upward("kestrel.cache.tree", "from kestrel import LLM") == ["kestrel.LLM"]


def test_every_folder_has_a_layer():
    folders = {path.parent for path in PACKAGE.glob("*/__init__.py")} - {PACKAGE / "lessons"}
    folders |= {path.parent for path in PACKAGE.glob("lessons/*/__init__.py")}
    assert {".".join(folder.relative_to(PACKAGE).parts) for folder in folders} <= set(LAYERS)


def test_no_import_points_up():
    assert {name: up for name, source in sources() if (up := upward(name, source))} == {}


def loaded_by(script):
    """The packages from outside the standard library that a script imports."""
    script = f"import sys\nbefore = set(sys.modules)\n{script}\nprint(*set(sys.modules) - before)"
    tests = Path(__file__).parent
    names = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=tests).split()
    packages = {name.partition(".")[0] for name in names} - sys.stdlib_module_names
    return {name for name in packages if not name.startswith(("_", "cython"))} - {"kestrel"}


def test_the_engines_logic_needs_numpy_alone():
    modules = "engine.engine", "engine.scheduler", "engine.sampler", "cache.prefix"
    assert loaded_by("\n".join(f"import kestrel.{name}" for name in modules)) == {"numpy"}


def listed():
    for day in days_with_exercises():
        for entry in importlib.import_module(f"kestrel.course.exercises.day{day:02}").EXERCISES:
            yield day, entry.name, isinstance(entry, Heavy)


def checking(exercises):
    return f"""from kestrel.course.checking.exercise import exercises_of
for day, name in {exercises}:
    exercise = exercises_of(day)[name]
    assert exercise.judge(exercise.solution).state == "passed" or exercise.unavailable, name"""


def test_checking_a_light_exercise_needs_only_what_a_browser_has():
    light = [(day, name) for day, name, heavy in listed() if not heavy]
    assert len(light) >= 70
    on_files = [each for each in light if each[0] in (18, 19) or each[1] == "damaged_blocks"]
    assert loaded_by(checking([each for each in light if each not in on_files])) == {"numpy"}
    assert loaded_by(checking(on_files)) == {"numpy", "safetensors", "xxhash"}


@pytest.mark.parametrize(
    ("exercise", "needed"),
    [((4, "fall_soa"), "numba"), ((12, "column_sums"), "torch")],
)
def test_checking_a_heavy_one_needs_no_more_than_its_subject(exercise, needed):
    assert loaded_by(checking([exercise])) & {"torch", "numba", "matplotlib", "IPython"} == {needed}
