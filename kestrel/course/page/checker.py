"""Answer the page's requests: check this code, or check a file that is saved.

The request and the reply are JSON. `web/src/protocol.ts` gives their fields.
"""

import importlib
import io
import json
import re
import traceback
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout, suppress
from itertools import groupby
from typing import Any

from kestrel.course.checking.exercise import Verdict, exercises_of
from kestrel.course.language.speaking import catalogue_of, speaking, translate
from kestrel.course.page.cells import FILE, Session
from kestrel.course.page.folder import set_folder
from kestrel.course.reader import saved
from kestrel.course.reader.submit import judged, keep

MOST_PRINTED = 20_000  # characters
LOCATED = re.compile(r"(Line \d+ raised \w+|Your code raised \w+|Line \d+ has a mistake\.)(.*)")
CUT = "[The rest is not shown.]"


class Printer(io.TextIOBase):
    """Passes text on at once, so that it is seen even if the code has to be stopped."""

    def __init__(self, show: Callable[[str], object]) -> None:
        self.show, self.room = show, MOST_PRINTED

    def write(self, text: str) -> int:
        if text and self.room >= 0:
            cut = f"\n{translate(CUT)}" if len(text) > self.room else ""
            self.show(text[: self.room] + cut)
            self.room -= len(text)
        return len(text)


def check(request: str, show: Callable[[str], object]) -> str:
    """The page keeps `my_kestrel/`. It comes with each request, and goes back with the reply."""
    asked, folder = json.loads(request), saved.folder()
    set_folder(asked["files"])
    days_words = speaking(catalogue=catalogue_of(asked["day"]))
    with days_words, redirect_stdout(printer := Printer(show)), redirect_stderr(printer):
        reply = check_code(asked) if "code" in asked else check_file(asked["day"], asked["name"])
    files = (path for path in folder.rglob("*") if path.is_file())
    texts = {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in files}
    return json.dumps(reply | {"files": texts})


def translated(day: int, text: str, code: str) -> str:
    """A verdict is stored in English, and shown as this. A line of the reader's code stays."""
    own = {line.strip() for line in code.splitlines()} - {""}
    runs = groupby(text.split("\n"), lambda line: line.strip() in own)
    with speaking(catalogue=catalogue_of(day)):
        return "\n".join((str if is_own else _said)("\n".join(run)) for is_own, run in runs)


def _said(text: str) -> str:
    """Python's own words for an error stay too."""
    if found := LOCATED.match(text):
        return translate(found[1]) + found[2] + translate(text[found.end() :])
    return translate(text)


def prepare(day: int) -> None:
    """Import a day's checks before the reader asks for one. Check reports any failure."""
    with suppress(Exception):
        importlib.import_module("numpy.random")  # NumPy imports it on first use
        for name, listed in (exercises := exercises_of(day)).data.items():
            if not listed.needs:
                exercises.get(name)


def check_file(day: int, name: str) -> dict[str, Any]:
    with suppress(ValueError):  # the outcome goes back as a file, in checked/
        saved.load_checked(day, exercises_of(day)[name], again=True)
    return {}


def check_code(asked: dict[str, Any]) -> dict[str, Any]:
    day, name = asked["day"], asked["name"]
    session, exercise = Session(asked["results"]), exercises_of(day)[name]
    try:
        session.run(asked["code"], asked["above"])
        if name in session.names:
            verdict = judged(day, exercise, session.names[name])
        else:
            verdict = Verdict("not right", f"Your code has nothing called {name}. Keep that name.")
    except BaseException as error:  # sys.exit() too
        verdict = Verdict("not right", _located(error))
    for missing in re.findall(r"NameError: name '(\w+)'", verdict.message):
        if why := session.unmade.get(missing):
            verdict = verdict.adding(f"The code above that makes `{missing}` failed here: {why}.")
    counts, note = keep(day, exercise, session.names.get(name), verdict)
    return {
        "verdict": {
            "state": verdict.state,
            "message": verdict.message,
            "note": note,
            "counts": counts,
        },
        "picture": verdict.picture._repr_html_() if verdict.picture else "",
    }


def _located(error: BaseException) -> str:
    kind = type(error).__name__
    if isinstance(error, SyntaxError) and error.filename == FILE:
        where = f"Line {error.lineno} has a mistake."
        return f"{where} {kind}: {error.msg}\n{error.text or ''}".strip()
    frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename == FILE]
    if not frames:
        where = f"Your code raised {kind}"
        return f"{where}: {error}"
    where = f"Line {frames[-1].lineno} raised {kind}"
    return f"{where}: {error}\n{frames[-1].line}"
