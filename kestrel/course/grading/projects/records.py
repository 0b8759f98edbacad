"""The folder beside a project's report, which outlasts it: the secret, and what was measured."""

import hashlib
import json
import secrets
from dataclasses import asdict
from pathlib import Path
from typing import Any

from kestrel.course.grading.outputs import make_folder, write_file
from kestrel.course.grading.projects.benches import Secret
from kestrel.course.grading.projects.measuring import MEASURED, Measurement, Measuring

FORMAT = 1
LEAST_SECRET = 16  # characters
LASTING = MEASURED, "not right"  # the other results may be this machine's, so they are tried again


class Records:
    def __init__(self, folder: Path, number: int) -> None:
        self.folder, self.number = folder, number
        secret_file, self.file = folder / "secret.json", folder / "measured.json"
        if not secret_file.exists():
            if self.file.exists():
                raise ValueError(
                    f"{secret_file} is missing. Put it back. Or delete {self.file} too, and "
                    "everyone is measured again on new seeds."
                )
            if not folder.exists():
                make_folder(folder)
            self._write(secret_file, secret=secrets.token_hex(32))
        text = self._read(secret_file).get("secret")
        if not isinstance(text, str) or len(text) < LEAST_SECRET:
            raise ValueError(
                f"The secret in {secret_file} needs {LEAST_SECRET} characters or more."
            )
        self.secret = Secret(text)
        kept = self._read(self.file) if self.file.exists() else {}
        self.blank_sheet = kept.get("blank sheet")  # the digest of the last that was written
        try:
            self.measured = {key: Measurement(**x) for key, x in kept.get("measured", {}).items()}
        except (TypeError, AttributeError):
            raise ValueError(f"{self.file} is damaged. Delete it to measure again.") from None

    def key(self, measuring: Measuring) -> str:
        """It changes with the secret, and with any of the student's files."""
        files = {name: digest_of(path) for name, path in sorted(measuring.files.items())}
        text = json.dumps([self.secret.text, measuring.excerpt.cells, files])
        return hashlib.sha256(text.encode()).hexdigest()

    def keep(self, key: str, measurement: Measurement) -> None:
        if measurement.result in LASTING:
            self.measured[key] = measurement
            self.save()

    def save(self) -> None:
        measured = {key: asdict(each) for key, each in self.measured.items()}
        self._write(self.file, **{"blank sheet": self.blank_sheet, "measured": measured})

    def _write(self, path: Path, **values: Any) -> None:
        text = json.dumps({"format": FORMAT, "project": self.number, **values}, indent=1)
        write_file(draft := path.with_suffix(".new"), text.encode())
        draft.replace(path)

    def _read(self, path: Path) -> dict[str, Any]:
        try:
            values = json.loads(path.read_bytes())
        except ValueError:
            values = None
        if not isinstance(values, dict) or values.get("format") != FORMAT:
            raise ValueError(f"{path} is damaged, or comes from a newer version of Kestrel.")
        if (number := values.get("project")) != self.number:
            raise ValueError(f"{self.folder} is that of project {number}. Name another --report.")
        return values


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
