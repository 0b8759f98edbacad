"""Which of the reader's saved parts run in the browser, and why the others do not."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from kestrel.course.checking.exercise import Heavy, exercises_of
from kestrel.course.language.speaking import translate
from kestrel.course.page.engine.blame import Deadline, Hang, PartFault, fault_of
from kestrel.course.reader import saved
from kestrel.course.reader.parts import Part, load_part, note_replaced
from kestrel.course.reader.triton_part import is_triton_part

SERVER_DAY = 30
GUESSING = "proposer", "speculation."
NOT_COMPILED = "a browser cannot compile a numba kernel"


def why_not_here(day: int, name: str) -> str:
    """For a part that no browser can run, however it is written."""
    if day == SERVER_DAY:
        return "it is a part of the server, and a page has none"
    if is_triton_part(day, name):
        return "it is a Triton kernel, for a GPU"
    return NOT_COMPILED if _compiled_at(day, name) else ""


def _compiled_at(day: int, name: str) -> str:
    listed = exercises_of(day).data[name]
    return listed.compiled if isinstance(listed, Heavy) else ""


class Roster:
    """`listed` has the day and the name of each part that is wanted, in the book's order."""

    def __init__(self, listed: Sequence[tuple[int, str]], deadline: Deadline) -> None:
        self.loaded: list[Part] = []
        self.absent: dict[str, str] = {}  # saved, but ours stands in, for this reason
        self.faults: dict[str, str] = {}
        self.notes: dict[str, str] = {}  # about a part that does run
        self._compiled: dict[str, str] = {}  # the numba kernel that the reader has at each seam
        for day, name in listed:
            if saved.path_of(day, name).exists() and (why := self._load(day, name, deadline)):
                self.absent[name] = why
        self._uses = {part: list(saved.sources(part.path)) for part in self.loaded}  # and itself

    def running(self, off: Collection[str], guessing: bool = False) -> list[Part]:
        return [part for part, why in self._idle(off, guessing) if not why]

    def set_aside(self, fault: PartFault) -> None:
        self.faults |= dict.fromkeys(fault.names, fault.reason)

    def standings(self, off: Collection[str], guessing: bool) -> dict[str, Mapping[str, Any]]:
        """For each saved part: whether it runs, what there is to say, and if it has a switch."""
        found = {name: _standing(False, why, False) for name, why in self.absent.items()}
        for part, why in self._idle(off, guessing):
            switch = not why or part.name in off or part.name in self.faults
            found[part.name] = _standing(not why, why or self.notes.get(part.name, ""), switch)
        return found

    def _load(self, day: int, name: str, deadline: Deadline) -> str:
        listed, path = exercises_of(day).data[name], saved.path_of(day, name)
        if seam := _compiled_at(day, name):
            self._compiled[".".join(seam.split(".")[:2])] = name
        if why := why_not_here(day, name):
            return why
        if listed.needs and not saved.has_passed(path):
            return "it has to pass its check in a notebook first"
        try:
            with deadline.running():
                self.loaded.append(load_part(day, exercises_of(day)[name]))
        except Hang as hang:
            return fault_of(hang, [name]).reason
        except ValueError as error:
            if isinstance(error.__context__ and error.__context__.__cause__, ImportError):
                return f"it imports what a browser does not have. {str(error).splitlines()[0]}"
            return str(error).splitlines()[0]
        return ""

    def _idle(self, off: Collection[str], guessing: bool) -> Iterator[tuple[Part, str]]:
        """Each part that loaded, and why it does not run, if it does not."""
        for part in self.loaded:
            part.replaced_by = None
        out = {p.path.name: p.name for p in self.loaded if p.name in off or p.name in self.faults}
        bases = {p: [out[file] for file in self._uses[p] if file in out] for p in self.loaded}
        note_replaced([part for part in self.loaded if not bases[part]])
        for part in self.loaded:
            kernel = next((self._compiled[s] for s in part.seams if s in self._compiled), "")
            if part.name in self.faults:
                yield part, self.faults[part.name]
            elif part.name in off:
                yield part, "you switched it off"
            elif bases[part]:
                yield part, f"it is built on your {bases[part][0]}, which does not run"
            elif part.replaced_by:
                yield part, f"your {part.replaced_by.name} takes its place"
            elif kernel:
                yield part, f"your {kernel} takes its place, and {NOT_COMPILED}"
            elif not guessing and any(seam.startswith(GUESSING) for seam in part.seams):
                yield part, "this page's engine does not guess tokens"
            else:
                yield part, ""


def _standing(runs: bool, why: str, switch: bool) -> Mapping[str, Any]:
    return {"runs": runs, "why": translate(why), "switch": switch}
