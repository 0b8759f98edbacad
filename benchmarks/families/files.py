"""Make each shape's checkpoint and GGUF files once, and keep them in a folder."""

import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.families.shapes import save_random

VERSION = 1  # raise it when `save_random` would write other weights


@dataclass(frozen=True)
class Files:
    """One shape's files. Each is made when it is first asked for."""

    folder: Path
    shape: dict[str, Any]
    build: Path
    source: Path | None  # llama.cpp's

    def checkpoint(self) -> Path:
        return self._kept("checkpoint", lambda out: save_random(self.shape, out))

    def gguf(self, kind: str) -> Path:
        """`kind` is "bf16", or one of llama.cpp's quantised formats."""
        if kind == "bf16":
            return self._kept("bf16.gguf", self._convert)
        program = self.build / "bin/llama-quantize"
        return self._kept(f"{kind}.gguf", lambda out: _run(program, self.gguf("bf16"), out, kind))

    def _convert(self, out: Path) -> None:
        if self.source is None:
            raise SystemExit("To make the GGUF files, name llama.cpp's source with --source DIR.")
        paths = os.pathsep.join(map(str, (self.source, self.source / "gguf-py")))
        script = Path(__file__).with_name("convert.py")
        _run(sys.executable, script, self.checkpoint(), out, PYTHONPATH=paths)

    def _kept(self, name: str, make: Callable[[Path], None]) -> Path:
        """A file gets its name only when it is whole. A changed shape has other names."""
        digest = hashlib.sha256(json.dumps([VERSION, self.shape], sort_keys=True).encode())
        path = self.folder / f"{digest.hexdigest()[:8]}-{name}"
        if not path.exists():
            print(f"Making {path}", flush=True)
            self.folder.mkdir(parents=True, exist_ok=True)
            make(unfinished := path.with_name(f"unfinished-{path.name}"))
            unfinished.rename(path)
        return path


def _run(*command: str | Path, **environment: str) -> None:
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
