"""The `my_kestrel/` folder: each answer that has passed, as a plain Python file."""

import ast
import hashlib
import json
import os
import re
import runpy
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from io import StringIO
from pathlib import Path
from types import ModuleType
from typing import Any

from kestrel.base.files import patiently
from kestrel.course.checking.exercise import Exercise, Verdict
from kestrel.course.reader.earlier import lifted
from kestrel.course.reader.migration import migrated

USES = re.compile(r"""my_part\(\s*(\d+),\s*["'](\w+)["']""")

# A saved part is no module, so numba files its compiled code under this name. To read that code
# back in a later process, it must be able to import the name.
sys.modules.setdefault("<dynamic>", ModuleType("<dynamic>"))


class FailsCheckError(ValueError):
    """A saved file loads, but its answer does not pass."""


def folder() -> Path:
    """`my_kestrel/` beside the notebook, unless MY_KESTREL names another folder."""
    return Path(os.environ.get("MY_KESTREL") or "my_kestrel").expanduser()


def path_of(day: int, name: str) -> Path:
    return folder() / f"day{day:02}_{name}.py"


def load(path: Path, name: str) -> Any:
    try:
        with _up_to_date(path) as current, redirect_stdout(StringIO()):  # `my_part` prints a line
            return runpy.run_path(str(current))[name]
    except (Exception, SystemExit) as error:
        raise ValueError(f"{path} does not give {name}. {type(error).__name__}: {error}") from error


@contextmanager
def _up_to_date(path: Path) -> Iterator[Path]:
    """The file, rewritten if it has old names. In a folder that is read-only, a copy is."""
    source = path.read_bytes().decode("utf-8-sig", "surrogateescape")
    if (new := migrated(path.name, source)) != source:
        try:
            _replace(path, new)
        except OSError:
            with _in_scratch(path.name, new) as copy:
                yield copy
            return
    yield path


@contextmanager
def _in_scratch(name: str, source: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, name)).write_bytes(source.encode())
        yield path


def _replace(path: Path, source: str) -> None:
    """What the file held goes to `earlier/`, edits and all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists():
        (path.parent / "earlier").mkdir(exist_ok=True)
        shutil.copy2(path, path.parent / f"earlier/{path.stem}_{digest(path.read_bytes())}.py")
    (temporary := path.with_suffix(".tmp")).write_bytes(source.encode())
    patiently(temporary.replace, path)


@contextmanager
def on_trial(day: int, name: str, source: str) -> Iterator[Any]:
    """The answer that `source` would give, if it were saved."""
    with _in_scratch(path_of(day, name).name, source) as path:
        yield load(path, name)


def save(day: int, exercise: Exercise, answer: Any) -> Path:
    """Keep an answer that has passed."""
    source, path = lifted(day, exercise.name, answer).source, path_of(day, exercise.name)
    is_new = not path.exists() or path.read_bytes() != source.encode()
    is_known = not is_new and has_passed(path, exercise.values_only)
    if exercise.fit and not is_known:  # the engine runs the file, not the cell
        with on_trial(day, exercise.name, source) as trial, redirect_stdout(StringIO()):
            verdict = exercise.judge(trial)
        if verdict.state != "passed":
            raise ValueError(f"it does not work away from this notebook. {verdict.message}")
    if is_new:
        _replace(path, source)
    record_check(path, Verdict("passed", ""), exercise.values_only)
    _note_path("outdated", path).unlink(missing_ok=True)
    return path


def load_checked(day: int, exercise: Exercise, again: bool = False) -> Any:
    """A saved answer. It is checked first, unless these very files have passed before."""
    path = path_of(day, exercise.name)
    try:
        answer = load(path, exercise.name)
    except ValueError as error:
        if isinstance(error.__cause__, ModuleNotFoundError) and error.__cause__.name == "torch":
            # That says nothing of the answer, so it gets no verdict, here or on another machine.
            raise ValueError(f"{path} needs PyTorch. Write it in NumPy to run it here.") from None
        record_check(path, Verdict("not right", str(error)))
        advice = "Fix the file, or check the exercise again, or move the file away to use ours."
        raise ValueError(f"{error}\n{advice}") from None
    if again or not has_passed(path, exercise.values_only):
        with redirect_stdout(StringIO()):
            record_check(path, verdict := exercise.judge(answer), exercise.values_only)
        if verdict.state != "passed":
            raise FailsCheckError(f"{path} does not pass its check. {verdict.message}")
    return answer


def sources(path: Path) -> dict[str, str | None]:
    """The text of a saved file, and of each that it gets through `my_part`. None if not saved."""
    found: dict[str, str | None] = {}
    for each in (todo := [path]):
        if each.name not in found:
            text = each.read_text("utf-8-sig", errors="replace") if each.exists() else None
            found[each.name] = text
            todo += [path.with_name(path_of(int(d), n).name) for d, n in USES.findall(text or "")]
    return found


def edition(*paths: Path) -> str:
    """A digest of these files, and of the saved answers that they use."""
    used = [text or "" for path in paths for text in list(sources(path).values())[1:]]
    return digest(b"".join([*map(Path.read_bytes, paths), *map(str.encode, used)]))


def record_check(path: Path, verdict: Verdict, values_only: bool = False) -> None:
    """A pass of the values alone has format 2, so that no older Kestrel takes it for a full one."""
    passed = verdict.state == "passed"
    why = "" if passed else verdict.message
    more = {"format": 2, "values_only": True} if passed and values_only else {}
    _write_note("checked", path, files=sources(path), passed=passed, why=why, **more)


def has_passed(path: Path, values_will_do: bool = False) -> bool:
    """A kernel of which a browser has checked only the values may not compile."""
    note = _read_note("checked", path)
    if note.get("values_only") and not values_will_do:
        return False
    return note.get("passed") is True and note.get("files") == sources(path)


def note_failure(day: int, name: str) -> str:
    """Record that the saved answer is not the newest. Return a sentence that says so, or ""."""
    if not (path := path_of(day, name)).exists():
        return ""
    _write_note("outdated", path, saved=digest(path.read_bytes()))
    passed = has_passed(path, values_will_do=True)
    return f"{path} still holds your older answer{', which passed' if passed else ''}."


def is_outdated(path: Path) -> bool:
    """Whether a later answer failed. The note lapses when the file is edited or replaced."""
    return _read_note("outdated", path).get("saved") == digest(path.read_bytes())


def _note_path(kind: str, path: Path) -> Path:
    return path.parent / kind / f"{path.stem}.json"


def _write_note(kind: str, path: Path, **fields: object) -> None:
    with suppress(OSError):  # a folder that is read-only still gives its answers
        _note_path(kind, path).parent.mkdir(exist_ok=True)
        _note_path(kind, path).write_bytes(json.dumps({"format": 1} | fields).encode())


def _read_note(kind: str, path: Path) -> dict[str, Any]:
    """Empty if it is missing, damaged or of another format."""
    with suppress(OSError, ValueError):
        match json.loads(_note_path(kind, path).read_bytes()):
            case ({"format": 1} | {"format": 2, "values_only": True}) as note:
                return dict[str, Any](note)
    return {}


def digest(source: bytes) -> str:
    return hashlib.sha256(source).hexdigest()[:16]


def lines_of_code(path: Path) -> int:
    """Without imports, docstrings, comments and blank lines."""
    tree = ast.parse(source := path.read_bytes())
    skipped: set[int] = set()
    for node in ast.walk(tree):
        words = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if isinstance(node, ast.stmt) and (words or isinstance(node, ast.Import | ast.ImportFrom)):
            skipped.update(range(node.lineno, (node.end_lineno or 0) + 1))
    lines = enumerate(map(bytes.strip, source.splitlines()), 1)
    return sum(n not in skipped and line[:1] not in (b"", b"#") for n, line in lines)
