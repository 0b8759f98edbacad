"""What a student's code may see, and the command that holds it to that: bubblewrap, or macOS's."""

import json
import os
import shutil
import signal
import site
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from subprocess import PIPE

from huggingface_hub import constants

from kestrel.course.manifest import PACKAGE
from kestrel.model import DEFAULT_MODEL

SOFTWARE = "bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share", "pyvenv.cfg"
SYSTEM = {
    "linux": "/etc/alternatives /etc/fonts /etc/hosts /etc/ld.so.cache /etc/localtime "
    "/sys/devices/system /sys/fs/cgroup /sys/kernel/mm",
    "darwin": "/System/Library /System/Volumes/Preboot/Cryptexes /Library/Fonts /private/var/db "
    "/opt/homebrew/Cellar /opt/homebrew/lib /usr/local/Cellar",
}
# The settings that come in: where programs are, and how the libraries run.
SETTINGS = "PATH", "LD_LIBRARY_PATH", "LANG", "LC_ALL", "TZ", "OMP_NUM_THREADS", "OMP_WAIT_POLICY"
SEATBELT = """(version 1)
(deny default)
(allow process-exec process-fork file-read-metadata ipc-posix-sem ipc-posix-shm)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read (sysctl-name-regex #"^(hw|machdep|vm|sysctl|kern.(os|version|host|usrstack))"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (literal "/dev/urandom") (literal "/dev/random") {readable})
(allow file-read* file-write* (literal "/dev/null") {writable})
(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound network-outbound {writable})
"""
ADVICE = """On Linux 5.8 or newer, install bubblewrap: `apt install bubblewrap`, or `conda install \
-c conda-forge bubblewrap`. Ubuntu and containers may also have to allow it: see "The sandbox" in \
"Marking a class". Or pass --no-sandbox, which runs students' code with your rights."""
WINDOWS_ADVICE = """Grade on Linux, such as WSL 2's, with bubblewrap. Or pass --no-sandbox, which \
runs students' code with your rights."""


class NoSandboxError(ValueError):
    def __init__(self, cause: str) -> None:
        advice = WINDOWS_ADVICE if sys.platform == "win32" else ADVICE
        super().__init__(f"No sandbox works on this machine: {cause.strip().rstrip('.')}. {advice}")


@dataclass(frozen=True)
class View:
    """What one kernel sees, besides the software."""

    scratch: Path  # its own folder
    readable: Sequence[Path] = ()
    writable: Sequence[Path] = ()


@cache  # an instructor's folder is on the path while their check runs
def package_folders() -> list[Path]:
    """Those that packages are installed in. Another on Python's path may hold anything."""
    folders = [Path(each).absolute() for each in sys.path]
    return [each for each in folders if any(each.glob("*.dist-info"))]


def software() -> list[Path]:
    """The system's programs, Python, Kestrel and the book's model."""
    prefixes = "/", "/usr", "/usr/local", sys.base_prefix, sys.prefix
    model = Path(constants.HF_HUB_CACHE, f"models--{DEFAULT_MODEL.replace('/', '--')}")
    paths = [Path(prefix, name) for prefix in prefixes for name in SOFTWARE]
    paths += map(Path, [*SYSTEM.get(sys.platform, "").split(), *site.getsitepackages()])
    paths += *package_folders(), PACKAGE, model
    found = {each for path in paths if path.exists() for each in (path.absolute(), path.resolve())}
    return sorted(path for path in found if found.isdisjoint(path.parents))


def require_hidden(paths: Iterable[Path]) -> None:
    visible = set(software())
    for path in paths:
        if around := visible.intersection([path.resolve(), *path.resolve().parents]):
            raise ValueError(f"Students' code can read {around.pop()}. Move {path} out of it.")


def clean_environment() -> dict[str, str]:
    path = os.pathsep.join(map(str, dict.fromkeys([PACKAGE.parent, *package_folders()])))
    kept = {name: os.environ[name] for name in SETTINGS if name in os.environ}
    return kept | {"PYTHONPATH": path, "USER": "student", "HF_HUB_OFFLINE": "1"}


def seatbelt(view: View) -> list[str]:
    """The words before a command, on macOS."""

    def below(paths: Iterable[Path]) -> str:
        quoted = (json.dumps(str(path.resolve()), ensure_ascii=False) for path in paths)
        return " ".join(f"(subpath {each})" for each in quoted)

    readable, writable = [*software(), *view.readable], [view.scratch, *view.writable]
    profile = SEATBELT.format(readable=below(readable), writable=below(writable))
    return ["/usr/bin/sandbox-exec", "-p", profile]


def _bubblewrap(view: View) -> list[str]:
    if not (program := shutil.which("bwrap")):
        raise NoSandboxError("bwrap is not installed")
    (view.scratch / "tmp").mkdir(exist_ok=True)
    words = [f"--unshare-{kind}" for kind in ("user", "pid", "net", "ipc", "uts")]
    words += "--die-with-parent", "--new-session", "--cap-drop", "ALL"
    words += "--proc", "/proc", "--dev", "/dev", "--bind", str(view.scratch / "tmp"), "/tmp"
    for path in [*software(), *view.readable]:
        words += "--ro-bind", str(path), str(path)
    for path in [view.scratch, *view.writable]:
        words += "--bind", str(path), str(path)
    return [program, *words]


@contextmanager
def bubble(view: View) -> Iterator[int]:
    """A bubblewrap sandbox that only waits. Yield its first process, whose end ends all in it."""
    if sys.platform != "linux":
        raise NoSandboxError(f"there is none for {sys.platform}")
    reading, writing = os.pipe()
    with open(reading, "rb") as info, open(writing, "wb") as theirs:
        command = [*_bubblewrap(view), "--info-fd", str(writing), "/bin/sh", "-c", "echo; read _"]
        with subprocess.Popen(
            command,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            env={},
            pass_fds=[writing],
            start_new_session=True,
        ) as bwrap:
            theirs.close()
            if not (bwrap.stdout and bwrap.stdout.readline()):
                raise NoSandboxError(bwrap.communicate()[1].decode(errors="replace"))
            first = json.load(info)["child-pid"]
            try:
                yield first
            finally:
                with suppress(ProcessLookupError):
                    if bwrap.poll() is None:
                        os.kill(first, signal.SIGKILL)
