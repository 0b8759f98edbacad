"""The reader's own engine: their parts as plain files in a folder, and ours for the rest."""

import hashlib
import os
import runpy
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kestrel.course.checking.exercise import Exercise, days_with_exercises, exercises_of
from kestrel.course.checking.extract import standalone

if TYPE_CHECKING:
    from kestrel import LLM


def folder() -> Path:
    """`my_kestrel/` beside the notebook, unless MY_KESTREL names another folder."""
    return Path(os.environ.get("MY_KESTREL") or "my_kestrel").expanduser()


def path_of(day: int, name: str) -> Path:
    return folder() / f"day{day:02}_{name}.py"


def load(path: Path, name: str) -> Any:
    try:
        return runpy.run_path(str(path))[name]
    except Exception as error:
        raise ValueError(f"{path} does not give {name}: {error!r}") from error


def save(day: int, exercise: Exercise, answer: Any) -> Path:
    """Keep an answer that has passed. What it replaces goes to `earlier/`, edits and all."""
    source, path = standalone(answer, exercise.name), path_of(day, exercise.name)
    if path.exists() and path.read_bytes() == source.encode():
        return path
    if exercise.fit:  # the engine will run the file, not the cell, so the file must pass too
        with tempfile.TemporaryDirectory() as scratch:
            (trial := Path(scratch, path.name)).write_bytes(source.encode())
            verdict = exercise.judge(load(trial, exercise.name))
        if verdict.state != "passed":
            raise ValueError(f"it does not work away from this notebook. {verdict.message}")
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists():
        (path.parent / "earlier").mkdir(exist_ok=True)
        path.replace(path.parent / f"earlier/{path.stem}_{_digest(path.read_bytes())}.py")
    path.write_bytes(source.encode())
    return path


def my_engine(*names: str, **options: Any) -> "LLM":
    """An `LLM` on the CPU that runs the parts you have saved: all of them, or those named.

    It prints which parts are whose. `options` are `LLM`'s. Kernels of yours go into the `cpu` set.
    """
    from kestrel import LLM, Parts

    seams: dict[str, Any] = {}
    yours, kernel_sources = [], b""
    for day in days_with_exercises():  # in order, so a later day's part replaces an earlier one
        for path in sorted(folder().glob(path_of(day, "*").name)):
            exercise = exercises_of(day).get(path.stem.partition("_")[2])
            if exercise and exercise.fit and (not names or exercise.name in names):
                fitted = exercise.fit(load(path, exercise.name))
                seams |= fitted
                yours.append(exercise.name)
                if any(seam.startswith("kernels.") for seam in fitted):
                    kernel_sources += path.read_bytes()
    if kernels := {s.removeprefix("kernels."): seams.pop(s) for s in list(seams) if "." in s}:
        options["kernels"] = _kernel_set(kernels, _digest(kernel_sources), options)
    if "eviction" in seams:
        options.setdefault("eviction", seams.pop("eviction"))
    options.setdefault("device", "cpu")
    llm = LLM(**options, parts=Parts(**seams))
    missing = [name for name in names if name not in yours]
    ours = f" Ours will stand in for {', '.join(missing)}." if missing else ""
    print(f"Your parts: {', '.join(yours) or 'none yet'}.{ours}")
    return llm


def _kernel_set(kernels: dict[str, Any], digest: str, options: dict[str, Any]) -> Any:
    """Other kernels give other bits, so they get a `numerics` id, and so blocks, of their own."""
    from kestrel.assembly import choose_kernels

    ours = choose_kernels("cpu", "cpu", options.get("dtype", "auto"))
    methods = {name: staticmethod(kernel) for name, kernel in kernels.items()}
    yours = type("MyKernels", (type(ours),), methods)(ours.dtype, options.get("num_threads"))
    yours.numerics = f"{ours.numerics}/my-{digest}"
    return yours


def _digest(source: bytes) -> str:
    return hashlib.sha256(source).hexdigest()[:16]
