"""Translate a chapter. Its code does not change, so it runs and is marked as the English one is."""

import json
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from typing import Any

from kestrel.course.checking.starters import starter_of
from kestrel.course.language.markdown import translate_markdown
from kestrel.course.language.markup import translate_html
from kestrel.course.language.speaking import VOICE, catalogue_of, is_english, speaking, translate

Json = MutableMapping[str, Any]
SPEAK = 'from kestrel.course import speak\n\nspeak("{}")  # {}'
WHY = "Show figures, hints and verdicts in this language."


def translate_cells(notebook: Json, skip: str = "") -> None:
    """Their prose and pictures. What a cell prints is the code's own, and stays."""
    for cell in notebook["cells"]:
        if cell["cell_type"] == "markdown":
            cell["source"] = translate_markdown("".join(cell["source"]), skip)
        for data in (output.get("data", {}) for output in cell.get("outputs", [])):
            if "text/html" in data:
                data["text/html"] = translate_html(data["text/html"])
                lines = data.get("text/plain", "").split("\n")
                data["text/plain"] = "\n".join(map(translate, lines))
            if "text/markdown" in data:
                data["text/markdown"] = translate_markdown(data["text/markdown"])


def translate_for_reader(notebook: Json) -> None:
    """A copy to run: it chooses the language, and a statement goes above its exercise's cell."""
    if not is_english():
        translate_cells(notebook)
        notebook["cells"] = [each for cell in notebook["cells"] for each in _with_additions(cell)]


def translated_file(chapter: Path, day: int, language: str) -> bytes:
    notebook = json.loads(chapter.read_bytes())
    with speaking(language, catalogue_of(day)):
        translate_for_reader(notebook)
    return json.dumps(notebook, indent=1, ensure_ascii=False).encode()


def _with_additions(cell: Json) -> Iterator[Json]:
    tags, source = cell["metadata"].get("tags", []), "".join(cell["source"])
    if "exercise" in tags and (statement := starter_of(source).statement):
        yield _cell("markdown", f"{cell['id']}-statement", translate_html(statement))
    yield cell
    if "set-up" in tags:
        speak = _cell("code", "language", SPEAK.format(VOICE.language, translate(WHY)))
        yield {**speak, "execution_count": None, "outputs": []}


def _cell(kind: str, name: str, source: str) -> Json:
    return {"cell_type": kind, "id": name, "metadata": {}, "source": source}
