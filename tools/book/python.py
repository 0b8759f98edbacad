"""Put Python on the site: Pyodide, and one zip of Kestrel and the libraries that it needs."""

import hashlib
import inspect
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from kestrel.course.manifest import PACKAGE
from kestrel.course.page import stand_ins
from tools.book import bytecode
from tools.book.node import run_node
from tools.book.places import BUILD, WEB
from tools.wasm.build import library

PYODIDE = (
    "pyodide.mjs",
    "pyodide.asm.mjs",
    "pyodide.asm.wasm",
    "pyodide-lock.json",
    "python_stdlib.zip",
)
PLATFORM = "--platform=pyemscripten_2026_0_wasm32", "--python-version=3.14", "--only-binary=:all:"
PLAIN_PACKAGES = "jinja2", "markupsafe", "tqdm"
LIBRARIES = "engine", "lessons"  # of kernels, as tools/wasm/ lists them
REQUIREMENTS = WEB / "python-requirements.txt"


def publish_python(scripts: Path) -> None:
    """The name of its folder changes with the content, so no cache can be stale."""
    (folder := scripts / "python").mkdir(parents=True)
    for name in PYODIDE:
        shutil.copyfile(WEB / "node_modules/pyodide" / name, folder / name)
    with ZipFile(folder / "packages.zip", "w") as archive:
        for name, content in [*_wheels(), *_plain_packages(), *kestrel_files(), *_kernels()]:
            archive.writestr(ZipInfo(name), content, ZIP_DEFLATED)
    run_node("bytecode", folder=str(folder), script=inspect.getsource(bytecode))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.iterdir())))
    folder.rename(scripts / f"python-{digest.hexdigest()[:12]}")


def _wheels() -> Iterator[tuple[str, bytes]]:
    """Without tests and type stubs, which are a third of NumPy."""
    kept = BUILD / "wheels" / hashlib.sha256(REQUIREMENTS.read_bytes()).hexdigest()[:12]
    if not any(kept.glob("*.whl")):
        pip = sys.executable, "-m", "pip", "download", "--quiet", *PLATFORM
        subprocess.run([*pip, "--requirement", REQUIREMENTS, "--dest", kept], check=True)
    for path in sorted(kept.glob("*.whl")):
        with ZipFile(path) as wheel:
            for name in wheel.namelist():
                if "/tests/" not in name and not name.endswith((".pyi", "/")):
                    yield name, wheel.read(name)


def _plain_packages() -> Iterator[tuple[str, bytes]]:
    """As they are installed here, with their licences. MarkupSafe does without its C module."""
    for name in PLAIN_PACKAGES:
        for file in metadata.files(name) or ():
            if file.suffix == ".py" or file.name.startswith("LICEN"):
                yield file.as_posix(), file.read_binary()


def _kernels() -> Iterator[tuple[str, bytes]]:
    for name in LIBRARIES:
        for path in sorted(library(name).parent.iterdir()):
            yield f"kestrel/kernels/wasm/{path.name}", path.read_bytes()


def kestrel_files() -> Iterator[tuple[str, bytes]]:
    for path in sorted((home := Path(stand_ins.__file__).parent).glob("[!_]*.py")):
        yield path.name, path.read_bytes()
    swaps = {
        PACKAGE / folder / path.name: path
        for folder in (Path("kernels/cpu"), Path("course/language"))
        for path in home.glob(f"{folder.name}/[!_]*.py")
    }
    for path in sorted([*PACKAGE.rglob("*.py"), PACKAGE / "course/labs/handbook.txt"]):
        yield path.relative_to(PACKAGE.parent).as_posix(), swaps.get(path, path).read_bytes()
