"""A kernel's home folder. Students may reuse what the rehearsal compiled, and share nothing."""

import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kestrel.course.manifest import PACKAGE

NUMBA = ".cache/numba"
LINK: Callable[[Path, Path], object] = shutil.copy if sys.platform == "win32" else os.symlink


@dataclass(frozen=True)
class Home:
    shared: Path
    is_rehearsal: bool = False  # only our code and the instructor's runs

    @property
    def writable(self) -> list[Path]:
        """numba keeps Kestrel's compiled code beside its source, for the next time too."""
        return [self.shared, PACKAGE] if self.is_rehearsal else []

    def settle(self, own: Path) -> dict[str, str]:
        """Return the settings that lead to the home, which for a student is a copy in `own`."""
        home = self.shared if self.is_rehearsal else shutil.copytree(self.shared, own, True)
        return {
            "HOME": str(home),
            "USERPROFILE": str(home),  # as Windows calls it
            "XDG_CACHE_HOME": str(home / ".cache"),
            "IPYTHONDIR": str(home / ".ipython"),
            "NUMBA_CACHE_DIR": "" if self.is_rehearsal else str(home / NUMBA),
        }

    def link_compiled_code(self) -> None:
        """numba does not read a folder that it cannot write, such as Kestrel's in a sandbox."""
        from numba.core.caching import _CacheLocator

        for path in PACKAGE.rglob("__pycache__/*.nb[ic]"):
            folder = self.shared / NUMBA / _CacheLocator.get_suitable_cache_subpath(path.parent)
            folder.mkdir(parents=True, exist_ok=True)
            if not (folder / path.name).exists():
                LINK(path, folder / path.name)
