"""Test Kestrel on Windows' own Python and wheels, under Wine on x86 Linux.

It needs Wine and micromamba, and puts all else in _build/windows/. Wine imitates Windows' rules for
open files, processes and code pages. It does not imitate its access rights, or its speed.
On Windows itself, `python -m tools.windows` runs the same tests with no set-up.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path, PureWindowsPath

from huggingface_hub import constants

from kestrel.course.manifest import CHAPTERS, DAYS
from kestrel.model.hub import DEFAULT_MODEL, locate
from tools.run_tests import NBVAL, ROOT

IS_WINDOWS = sys.platform == "win32"
HOME = ROOT / "_build/windows"
PYTHON, VERSION = HOME / "python", "3.12"
TEST_TOOLS = "hypothesis", "jsonschema", "nbval", "pytest", "transformers"
ENGINE = "any_system", "batch", "copying", "disk", "prefix_cache", "sampler", "scheduler", "upkeep"
SAMPLE = 1, 5, 12, 28  # the machine's caches, Linux's tools, no Triton, and files and kills
GROUPS = "engine", "kills", "chapters"
# Rust's wheels import this function, which Wine 8 has only under its older name.
NO_COPY_FILE = "import _winapi; del _winapi.CopyFile2"  # Wine 8 lacks it, and shutil can do without
FORWARDER = "LIBRARY bcryptprimitives\nEXPORTS\nProcessPrng=advapi32.SystemFunction036\n"


def on_windows(path: str | Path) -> str:
    """Wine shows Linux's files as the drive Z. A path that has a drive keeps it."""
    return str(PureWindowsPath("Z:", Path(path).absolute()))


def environment() -> dict[str, str]:
    """With none of Python's settings from outside, since UTF-8 mode would hide faults."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    return kept | {
        "WINEPREFIX": str(HOME / ".wine"),  # hidden, or the book's build would follow its link to /
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "ucrtbase=n,b",  # Wine's own lacks functions that NumPy calls
        "WINEPATH": f"{on_windows(PYTHON)};{on_windows(PYTHON / 'Library/bin')}",
        "KMP_AFFINITY": "disabled",  # PyTorch's OpenMP would ask what Wine cannot answer
        "PYTHONPATH": on_windows(ROOT),
        "PYTHONUNBUFFERED": "1",
        "NUMBA_CACHE_DIR": on_windows(HOME / "numba"),
        "HF_HUB_CACHE": on_windows(constants.HF_HUB_CACHE),
        "HF_HUB_OFFLINE": "1",
    }


def wine(*words: str) -> bool:
    """Return whether it succeeded. Python starts under Wine only if its streams are pipes."""
    pipe, env = subprocess.PIPE, environment()
    with subprocess.Popen(
        ["wine", *words], stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, env=env, cwd=ROOT
    ) as process:
        assert process.stdin and process.stdout
        process.stdin.close()
        while printed := os.read(process.stdout.fileno(), 1 << 16):
            print(printed.decode(errors="replace").replace("\r\n", "\n"), end="", flush=True)
    return process.returncode == 0


def python(*words: str) -> bool:
    if IS_WINDOWS:
        return subprocess.call([sys.executable, *words], cwd=ROOT) == 0
    return wine(str(PYTHON / "python.exe"), *words)


def from_conda(prefix: Path, *words: str) -> None:
    shutil.rmtree(prefix, ignore_errors=True)
    create = "micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"
    subprocess.check_call([*create, prefix, *words])


def set_up() -> None:
    """Again only when the dependencies have changed."""
    if missing := [name for name in ("wine", "micromamba") if not shutil.which(name)]:
        sys.exit(f"This needs {' and '.join(missing)}. See docs/publishing.md.")
    pins = (ROOT / "requirements.txt").read_text("utf-8").splitlines()
    wanted = "\n".join([VERSION, *TEST_TOOLS, *pins, (ROOT / "pyproject.toml").read_text("utf-8")])
    if (done := HOME / "installed.txt").exists() and done.read_text("utf-8") == wanted:
        return
    print(f"Installing Python {VERSION} for Windows, and the packages, in {HOME}.", flush=True)
    done.unlink(missing_ok=True)
    from_conda(PYTHON, "--platform", "win-64", f"python={VERSION}")
    shutil.rmtree(PYTHON / "lib", ignore_errors=True)  # Wine could take it for Lib
    (PYTHON / "DLLs/_wmi.pyd").unlink()  # it fails under Wine 8, and Python can do without
    (HOME / "forwarder.def").write_text(FORWARDER, "utf-8")
    link = sys.executable, "-m", "ziglang", "lld-link", "/machine:x64", "/def:forwarder.def"
    subprocess.check_call([*link, "/out:forwarder.lib"], cwd=HOME)  # a DLL needs some input
    dll = "/dll", "/noentry", "/out:python/bcryptprimitives.dll"
    subprocess.check_call([*link, *dll, "forwarder.lib"], cwd=HOME)

    from_conda(HOME / "uv", "uv")  # pip would choose the dependencies that Linux needs
    (HOME / "pins.txt").write_text("\n".join(pin for pin in pins if "==" in pin), "utf-8")
    target = "--python-platform", "windows", "--python-version", VERSION, "--target"
    install = HOME / "uv/bin/uv", "pip", "install", "--quiet", "--python", sys.executable, *target
    packages = "--constraint", HOME / "pins.txt", f"{ROOT}[lab]", *TEST_TOOLS
    subprocess.check_call([*install, PYTHON / "Lib/site-packages", *packages])
    (PYTHON / "Lib/site-packages/wine.pth").write_text(NO_COPY_FILE, "utf-8")
    if not wine("winecfg", "-v", "win10"):
        sys.exit("Wine does not start.")
    done.write_text(wanted, "utf-8")


def commands(days: list[int]) -> dict[str, list[str]]:
    """Python's arguments, for each group."""
    pytest = "-m", "pytest", "-q", "-p", "no:cacheprovider"
    chapters = [on_windows(CHAPTERS / DAYS[day].notebook) for day in days]
    return {
        "engine": [*pytest, "-m", "not slow", *(f"tests/test_{name}.py" for name in ENGINE)],
        "kills": ["-m", "kestrel", "cache", "soak", "--kills", "4"],
        "chapters": [*pytest, *NBVAL, "--nbval-kernel-startup-timeout", "600", *chapters],
    }


def main() -> None:
    parser = argparse.ArgumentParser("make test-windows", description=__doc__)
    parser.add_argument("days", type=int, nargs="*", default=SAMPLE, help="the chapters to run")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    options, start = parser.parse_args(), time.monotonic()
    if unknown := set(options.days) - DAYS.keys():
        parser.error(f"There is no day {min(unknown)}.")
    if not IS_WINDOWS:
        set_up()
    locate(DEFAULT_MODEL)
    passed = {}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MY_KESTREL"] = on_windows(Path(scratch, "my_kestrel"))
        for group, words in commands(options.days).items():
            if group in options.only:
                passed[group] = python(*words)
    print(*(f"{group:<10}{'ok' if ok else 'FAILED'}" for group, ok in passed.items()), sep="\n")
    minutes = (time.monotonic() - start) / 60
    print(f"{'Passed' if all(passed.values()) else 'FAILED'} in {minutes:.1f} minutes.")
    sys.exit(not all(passed.values()))


if __name__ == "__main__":
    main()
