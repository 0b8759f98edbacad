"""Apply the repository's address to every notebook: its Colab button, and its set-up cell."""

import argparse
import re
import subprocess
from pathlib import Path

import nbformat

ROOT = Path(__file__).parents[1]
PUBLISHED = "gh-pages"  # the branch that the workflow fills with the site and the executed chapters
GPU_RUN = "benchmarks/gpu_run.ipynb"  # not a chapter: it needs the tests and the benchmarks too
GPU_DOC = "docs/gpu.md"  # has that notebook's button
# Both values end up in a shell command, so nothing that a shell would act on is allowed.
URL = re.compile(r"(https://[\w.-]+(:\d+)?|file://)(/[\w.~-]+)+", re.ASCII)
GITHUB = re.compile(r"https://github\.com/([^/]+/[^/]+)", re.I)
COMMIT = re.compile(r"\w[\w./-]*", re.ASCII)
SETTING = re.compile(r'^repository:\n  url: *"?([^"\n]*)"?\n  branch: *"?([^"\n]*)"?$', re.M)
BUTTON = re.compile(r'\n\n<p class="colab">.*</p>')

SET_UP = """\
# @title Set-up: installs Kestrel if it is missing, and upgrades nothing
# Colab forgets its files, so there your own engine, my_kestrel/, is kept on Google Drive.
keep_on_drive = True  # @param {{type:"boolean"}}

{imports}
if not any(metadata.distributions(name="kestrel-course")):
{install}
if keep_on_drive and "google.colab" in sys.modules:
    try:
        from google.colab import drive

        drive.mount("/content/drive")
        os.environ["MY_KESTREL"] = "/content/drive/MyDrive/my_kestrel"
        print("Your engine is kept in my_kestrel/ on your Google Drive.")
    except Exception as error:
        print(
            f"Google Drive is not connected ({{error}}).",
            "The chapter still runs, but without your parts from other days,",
            "and Colab will delete today's when you leave. To keep them, run this cell again,",
            "allow access to Drive, and then run your exercises' cells again.",
            sep="\\n",
        )"""
INSTALL = """\
    source = "{source}"
    wanted = f"kestrel-course[course] @ {{source}}"
"""
PIP = """\
    present = {{package.name for package in metadata.distributions()}} - {{None}}
    with tempfile.TemporaryDirectory() as scratch:
        with open(f"{{scratch}}/pins.txt", "w", encoding="utf-8") as pins:
            pins.writelines(f"{{name}}==={{metadata.version(name)}}\\n" for name in present)
        !"{{sys.executable}}" -m pip install -q -c "{{pins.name}}" "{{wanted}}"{more}"""
SOURCE_SET_UP = """\
# @title Set-up: fetches Kestrel's source if it is missing, and upgrades nothing
{imports}
source = Path.cwd().parent  # in a clone, this notebook is in benchmarks/
if not (source / "benchmarks/gpu_run.py").exists():
{install}
sys.path.insert(0, str(source))"""
CLONE = """\
    url, source = "{url}", Path("kestrel-source").absolute()
    if not source.exists():
        !git clone -q "{{url}}" "{{source}}"
    !git -C "{{source}}" checkout -q "{commit}"
    wanted = f"{{source}}[course]"
"""
NO_ADDRESS = """\
    raise RuntimeError(
        "Kestrel is not installed, and this copy of the book has no public address yet to install "
        "it from. In a clone, run `make lab`. To publish one, run `make address URL=...`."
    )"""


def button(url: str, notebook: str) -> str:
    """`notebook` is its path in the repository, which is also its path on the site."""
    if repository := GITHUB.fullmatch(url):
        link = f"https://colab.research.google.com/github/{repository[1]}/blob/{PUBLISHED}"
        return f'<p class="colab"><a href="{link}/{notebook}">Open in Colab</a></p>'
    why = (
        "Colab opens links only from GitHub. Upload this notebook there instead."
        if url
        else "This copy of the book has no public address yet."
    )
    return f'<p class="colab"><s>Open in Colab</s> <small>{why}</small></p>'


def archive(url: str, commit: str) -> str | None:
    """The address of a zip that pip installs with no git, if the host is known to offer one."""
    return f"{url}/archive/{commit}.zip" if GITHUB.fullmatch(url) else None


def set_up(url: str, commit: str) -> str:
    url = url.replace("file:///", "file://localhost/")  # older pips refuse a URL with no host
    names = ["os", "sys", "tempfile"] if url else ["os", "sys"]
    imports = "".join(f"import {name}\n" for name in names) + "from importlib import metadata\n"
    source = archive(url, commit) or f"git+{url}@{commit}"
    install = (INSTALL + PIP).format(source=source, more="") if url else NO_ADDRESS
    return SET_UP.format(imports=imports, install=install)


def source_set_up(url: str, commit: str) -> str:
    imports = (
        "import sys\nimport tempfile\nfrom importlib import metadata\n" if url else "import sys\n"
    )
    more = " pytest hypothesis transformers"
    install = (CLONE + PIP).format(url=url, commit=commit, more=more) if url else NO_ADDRESS
    return SOURCE_SET_UP.format(imports=f"{imports}from pathlib import Path\n", install=install)


def addressed(path: Path, url: str, commit: str) -> nbformat.NotebookNode:
    """The button goes under the title, and the set-up is the first cell of code."""
    notebook = nbformat.read(path, as_version=4)
    first, *rest = (
        cell for cell in notebook.cells if "set-up" not in cell.metadata.get("tags", [])
    )
    title, gap, opening = BUTTON.sub("", first.source).partition("\n")
    is_chapter = not path.match(GPU_RUN)
    place = f"notebooks/{path.name}" if is_chapter else GPU_RUN
    first.source = f"{title}\n\n{button(url, place)}{gap}{opening}"
    # Colab folds a form away. The site, where nothing runs, leaves the cell out.
    settings = {"cellView": "form", "tags": ["set-up", "remove-cell"]}
    code = set_up(url, commit) if is_chapter else source_set_up(url, commit)
    cell = nbformat.v4.new_code_cell(code, id="set-up", metadata=settings)
    notebook.cells = [first, cell, *rest]
    return notebook


def setting(root: Path) -> tuple[str, str]:
    if not (found := SETTING.search((root / "_config.yml").read_text("utf-8-sig"))):
        raise ValueError("_config.yml needs `repository:`, with `url:` and `branch:` below it.")
    return found[1], found[2]


def apply(root: Path, url: str, commit: str) -> int:
    """Write the setting and the notebooks, and return how many chapters there are."""
    url = url.rstrip("/")
    url = url.removesuffix(".git") if url.lower().startswith("https://github.com/") else url
    if url and not URL.fullmatch(url):
        raise ValueError(f"{url!r} is not an address such as https://github.com/OWNER/REPOSITORY.")
    if not COMMIT.fullmatch(commit):
        raise ValueError(f"{commit!r} is not a commit, a tag or a branch.")
    setting(root)
    chapters = list(root.glob("notebooks/day*.ipynb"))
    notebooks = {path: addressed(path, url, commit) for path in [*chapters, *root.glob(GPU_RUN)]}
    for path, notebook in notebooks.items():
        nbformat.write(notebook, path)
    for path in root.glob(GPU_DOC):
        path.write_text(BUTTON.sub(f"\n\n{button(url, GPU_RUN)}", path.read_text("utf-8")), "utf-8")
    config, lines = root / "_config.yml", f'repository:\n  url: "{url}"\n  branch: "{commit}"'
    config.write_text(SETTING.sub(lines, config.read_text("utf-8-sig")), "utf-8")
    return len(chapters)


def head() -> str:
    return subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()


def main() -> None:
    parser = argparse.ArgumentParser("make address", description=__doc__)
    parser.add_argument("--url", help="default: the one in _config.yml; empty for none")
    parser.add_argument("--commit", help="what the set-up cell installs; default: HEAD")
    given = parser.parse_args()
    try:
        url = setting(ROOT)[0] if given.url is None else given.url
        commit = given.commit or (head() if url else "main")
        count = apply(ROOT, url, commit)
    except ValueError as error:
        parser.error(str(error))
    said = f"install {commit} from {url}" if url else "say that the book has no address yet"
    print(f"{count} chapters now {said}.")


if __name__ == "__main__":
    main()
