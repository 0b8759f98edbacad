"""Put the project's own source on the site, as a zip from which the book can be built again."""

import subprocess
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from tools.address import archive, setting
from tools.book.places import ROOT, home

FOLDER = "kestrel-course"  # not "kestrel", which Python could take for the package
LIST = ".source-files"  # stands in for git in an unpacked copy
# A zip has no time zones, and a file that seems to come from the future confuses make.
DATE = (2020, 1, 1, 0, 0, 0)
NO_ZIP = f"Ask the host of this book for `{FOLDER}.zip`."
COMMANDS = """\
On Windows, in PowerShell or the Command Prompt:

```text
py -m pip install "{wanted}"
py -m kestrel lab
```

On macOS and Linux:

```sh
python3 -m venv ~/kestrel-env && ~/kestrel-env/bin/pip install "{wanted}"
~/kestrel-env/bin/kestrel lab
```"""


def source_files(root: Path) -> list[str]:
    """Only files that are known to be the project's: a teacher's folder holds private ones too."""
    if (root / ".git").exists():
        listed = subprocess.check_output(["git", "ls-files", "-z"], cwd=root, encoding="utf-8")
        names = listed.split("\0")
    else:
        names = (root / LIST).read_text("utf-8").splitlines() if (root / LIST).exists() else []
    return sorted(name for name in set(names) - {LIST} if (root / name).is_file())


def write_zip(root: Path, names: list[str], path: Path) -> None:
    with ZipFile(path, "w") as archive:

        def add(name: str, content: bytes, runnable: bool) -> None:
            member = ZipInfo(f"{FOLDER}/{name}", DATE)
            member.external_attr = (0o100755 if runnable else 0o100644) << 16
            archive.writestr(member, content, ZIP_DEFLATED)

        for name in names:
            add(name, (root / name).read_bytes(), bool((root / name).stat().st_mode & 0o100))
        add(LIST, "".join(f"{name}\n" for name in names).encode(), False)


def how_to_get(root: Path) -> str:
    """Markdown for a page in book/: each way to the source that this copy of the book has."""
    ways = []
    if source_files(root):
        link = f'<a href="../{home()}{FOLDER}.zip" download>{FOLDER}.zip</a>'
        ways.append((f"Download {link}, the source of this site", f"unzip {FOLDER}.zip"))
    if url := setting(root)[0]:
        verb = "Or clone" if ways else "Clone"
        ways.append((f"{verb} the repository", f"git clone {url} {FOLDER}"))
    steps = (f"{words}:\n\n```sh\n{command}\ncd {FOLDER}\n```" for words, command in ways)
    return (
        "\n\n".join(steps) or "This copy of the book has no source to offer. Ask its host for it."
    )


def how_to_install(root: Path) -> str:
    """Markdown too: each system's two commands, which need no git and no make."""
    if address := archive(*setting(root)):
        wanted, first = f"{FOLDER}[lab] @ {address}", "Open a terminal, and type two commands."
    else:
        link = f'<a href="../{home()}{FOLDER}.zip" download>{FOLDER}.zip</a>'
        wanted = f"./{FOLDER}.zip[lab]"
        first = (
            f"Download {link}, and leave it as a zip." if source_files(root) else NO_ZIP
        ) + " Open a terminal in its folder, and type two commands."
    return f"{first}\n\n{COMMANDS.format(wanted=wanted)}"


def publish(app: Any, error: Exception | None) -> None:
    if not error and not home() and (names := source_files(ROOT)):
        write_zip(ROOT, names, Path(app.outdir, f"{FOLDER}.zip"))


def setup(app: Any) -> None:
    app.connect("build-finished", publish)
