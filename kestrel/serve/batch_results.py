"""Write a batch's results so that the job can go on after a kill (day 30).

The output is the only record of what is done. When a row has run again, its later result stands,
and the earlier one is dropped as the job ends.
"""

import json
import os
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from kestrel.base.files import delete, patiently
from kestrel.base.locks import exclusive
from kestrel.base.private import private
from kestrel.serve.batch_files import ID_PREFIX

OURS = f'{{"id":"{ID_PREFIX}'.encode()  # how every line of the output starts
# Faults that another flag can fix: --served-model-name, --ignore-field or --max-model-len.
OF_THE_COMMAND = "model_not_found", "unsupported_parameter", "context_length_exceeded"


class Failure(NamedTuple):
    message: str  # it begins with the row's place
    may_pass: bool  # if the row runs again


def failure_of(result: dict[str, Any]) -> Failure | None:
    response = result["response"] or {"status_code": 400, "body": {}}
    if response["status_code"] == 200:
        return None
    error = result["error"] or response["body"]["error"]
    return Failure(
        error["message"], response["status_code"] >= 500 or error["code"] in OF_THE_COMMAND
    )


class Results:
    def __init__(self, file: BinaryIO) -> None:
        self.file, self.lines = file, 0
        self.line_of: dict[str, int] = {}  # for each row, the line that has its latest result
        self.failures: dict[str, Failure] = {}
        self.models: set[tuple[str, str | None]] = set()  # the names and fingerprints in replies

    @property
    def done(self) -> set[str]:
        return self.line_of.keys() - {id_ for id_, how in self.failures.items() if how.may_pass}

    def add(self, result: dict[str, Any]) -> None:
        if (before := self.failures.get(result["id"])) and before == failure_of(result):
            return
        self.file.write(f"{json.dumps(result, separators=(',', ':'))}\n".encode())
        self.file.flush()
        self.note(result)

    def note(self, result: dict[str, Any]) -> None:
        self.line_of[result["id"]], self.lines = self.lines, self.lines + 1
        self.failures.pop(result["id"], None)
        if failure := failure_of(result):
            self.failures[result["id"]] = failure
        else:
            body = result["response"]["body"]
            self.models.add((body["model"], body.get("system_fingerprint")))

    def other_model(self, name: str, fingerprint: str) -> str | None:
        """Whose replies these are, if not this model's. Without a fingerprint, the name tells."""
        others = (n for n, f in self.models if (f != fingerprint if f else n != name))
        return next(others, None)

    def causes(self) -> list[tuple[str, int]]:
        """Each cause's first message, and its count of rows. The commonest comes first."""
        first, counts = dict[str, str](), Counter[str]()
        for id_ in sorted(self.failures, key=_number):
            message = self.failures[id_].message
            first.setdefault(cause := message.partition(": ")[2], message)
            counts[cause] += 1
        return [(first[cause], count) for cause, count in counts.most_common()]


@contextmanager
def open_results(path: Path, requests: Path, ids: Collection[str]) -> Iterator[Results]:
    """Nothing is changed until all that the file holds is known to be from these requests."""
    with _only_writer(path), open(path, "a+b") as file:
        results, whole = _read(file, path)
        strays = results.line_of.keys() - ids
        if answered := strays - results.failures.keys():
            raise ValueError(
                f"{path} has a result for line {min(map(_number, answered))}, which is not the "
                f"same in {requests} now. Name a new file, or delete that result."
            )
        for id_ in strays:  # a row that failed, and has been fixed or removed
            del results.line_of[id_], results.failures[id_]
        os.close(private(os.fspath(path), os.O_RDONLY))
        file.truncate(whole)
        try:
            yield results
        except KeyboardInterrupt:
            _drop_outdated(results, path.resolve())
            raise
        _drop_outdated(results, path.resolve())


def _only_writer(path: Path) -> ExitStack:
    """It makes the file if there is none."""
    os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
    try:
        (held := ExitStack()).enter_context(exclusive(path, wait=False))
    except BlockingIOError:
        raise ValueError(f"Another kestrel batch is writing {path}.") from None
    return held


def _read(file: BinaryIO, path: Path) -> tuple[Results, int]:
    """Also the bytes of its whole lines."""
    results, whole = Results(file), file.seek(0)
    for line in file:
        try:
            if not line.startswith(OURS[: len(line)]):
                raise ValueError
            if line.endswith(b"\n"):  # otherwise a kill has cut it short
                results.note(json.loads(line))
                whole += len(line)
        except (ValueError, LookupError, TypeError):
            said = f"{path} holds something else than this command's results. Name a new file."
            raise ValueError(said) from None
    return results, whole


def _drop_outdated(results: Results, path: Path) -> None:
    outdated = set(range(results.lines)).difference(results.line_of.values())
    if not outdated:
        return
    results.file.seek(0)
    temporary = path.with_name(f".{path.name}.tmp")
    try:
        with results.file, open(temporary, "wb", opener=private) as new:
            new.writelines(line for n, line in enumerate(results.file) if n not in outdated)
            new.flush()
            os.fsync(new.fileno())
        patiently(temporary.replace, path)  # once both are closed, as Windows demands
    finally:
        delete(temporary)


def _number(id_: str) -> int:
    return int(id_.removeprefix(ID_PREFIX).partition("_")[0])
