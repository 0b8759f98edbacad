"""Run the kernels' tests and the same-bits tests on ARM Linux, emulated by QEMU.

It needs Debian with qemu-user. Debian's own ARM Python and PyPI's ARM wheels go in _build/arm.
Arguments are pytest's, in place of the usual tests. Emulated times mean nothing.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
HOME = ROOT / "_build/arm"
SYSTEM, PACKAGES, PYTHON = HOME / "system", HOME / "packages", HOME / "python"
DEBIAN = "python3", "libstdc++6", "libgomp1"
TORCH = "torch==2.10.0"  # the last whose ARM wheel needs no CUDA libraries
FOR_TORCH = "filelock", "fsspec", "networkx", "sympy"  # pip would add those of this machine's own
FOR_TESTS = "pytest", "hypothesis", "transformers", "matplotlib", "ipython", "ipywidgets"
TESTS = (  # emulated, numba compiles ten times as slowly, so they keep to a few formats
    "test_instructions.py",
    "test_cpu_kernels.py",
    "test_quantised.py::test_the_same_bits_batched_chunked_preempted_cached_and_restarted",
    "test_loops_vectors.py::test_a_vector_dot_is_right_and_spills_only_when_too_wide",
    "test_loops_branches.py",
)
# QEMU's "max" has every extension. Checking pointers' signatures would only make it slower.
LAUNCHER = """#!/bin/sh
export PYTHONHOME={system}/usr PYTHONPATH={root}:{packages} NUMBA_CACHE_DIR={home}/numba
export PYTHONDONTWRITEBYTECODE= HF_ASSETS_CACHE={home}/assets
exec qemu-aarch64 -cpu "${{ARM_CPU:-max,pauth=off,sve=off}}" -L {system} -0 "$0" \\
  {system}/usr/bin/python3 "$@"
"""


def unpack_debian() -> None:
    """apt keeps its lists in a folder of ours, so this needs no root and changes no system."""
    state = HOME / "apt"
    for folder in ("lists/partial", "archives/partial"):
        (state / folder).mkdir(parents=True, exist_ok=True)
    (state / "status").touch()
    settings = {"APT::Architecture": "arm64", "APT::Architectures": "arm64", "Debug::NoLocking": 1}
    settings |= {"Dir::State": state, "Dir::State::status": state / "status", "Dir::Cache": state}
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    subprocess.check_call([*apt, "update"])
    subprocess.check_call([*apt, "install", "--download-only", "--no-install-recommends", *DEBIAN])
    for package in state.glob("archives/*.deb"):
        subprocess.check_call(["dpkg-deb", "--extract", package, SYSTEM])


def install_wheels() -> None:
    [library] = SYSTEM.glob("usr/lib/python3.*")
    engine = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    pins = re.findall(
        r"^(?!torch)[\w-]+==[\w.]+", (ROOT / "requirements.txt").read_text("utf-8"), re.M
    )
    (HOME / "pins.txt").write_text("\n".join(pins), "utf-8")
    glibc = "2014", *(f"_2_{minor}" for minor in range(17, 37))  # as far as Debian 12's
    platforms = [f"--platform=manylinux{version}_aarch64" for version in glibc]
    pip = [
        sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:", *platforms,
        f"--python-version={library.name.removeprefix('python')}", f"--target={PACKAGES}",
    ]  # fmt: skip
    subprocess.check_call([*pip, "-c", str(HOME / "pins.txt"), *engine, *FOR_TESTS, *FOR_TORCH])
    subprocess.check_call([*pip, "--no-deps", TORCH])


def set_up() -> None:
    """The launcher is `sys.executable` in there, so a child process is emulated too."""
    shutil.rmtree(HOME, ignore_errors=True)
    unpack_debian()
    install_wheels()
    places = {"system": SYSTEM, "root": ROOT, "packages": PACKAGES, "home": HOME}
    quoted = {name: shlex.quote(str(place)) for name, place in places.items()}
    PYTHON.write_text(LAUNCHER.format(**quoted), "utf-8")
    PYTHON.chmod(0o755)


def main() -> None:
    if not (shutil.which("qemu-aarch64") and shutil.which("apt-get")):
        sys.exit("This needs Debian or Ubuntu, with QEMU: apt-get install qemu-user")
    if not PYTHON.exists() or PYTHON.stat().st_mtime < (ROOT / "requirements.txt").stat().st_mtime:
        set_up()
    usual = ["-k", "not int4", *(f"tests/{name}" for name in TESTS)]
    os.chdir(ROOT)
    os.execv(PYTHON, [str(PYTHON), "-m", "pytest", *(sys.argv[1:] or usual)])


if __name__ == "__main__":
    main()
