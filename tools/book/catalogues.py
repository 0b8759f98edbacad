"""Give an edition's Python workers its translations, in a zip that no other edition downloads."""

import hashlib
import io
import json
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from kestrel.course.language.catalogues import messages_in
from kestrel.course.language.speaking import SHARED, VOICE, catalogue_of
from kestrel.course.manifest import DAYS
from tools.translations.literals import python_messages
from tools.translations.sources import files_by_catalogue


def publish_catalogues(scripts: Path) -> str:
    """Return its name, which changes with the content. `page/stand_ins/language/` reads it."""
    with ZipFile(content := io.BytesIO(), "w") as archive:
        for name in (*SHARED, *map(catalogue_of, DAYS)):
            path = ZipInfo(f"kestrel/course/language/{VOICE.language}/{name}.json")
            archive.writestr(path, json.dumps(_in_python(name), ensure_ascii=False), ZIP_DEFLATED)
    name = f"catalogues-{hashlib.sha256(content.getvalue()).hexdigest()[:12]}.zip"
    (scripts / name).write_bytes(content.getvalue())
    return name


def _in_python(name: str) -> dict[str, str]:
    """A day's catalogue has its chapter's prose too, which no worker shows."""
    messages = messages_in(VOICE.language, name)
    if name in SHARED or not messages:
        return messages
    sources = (
        path.read_text("utf-8") for path in files_by_catalogue()[name] if path.suffix == ".py"
    )
    shown = {message for source in sources for message, _ in python_messages(source)}
    return {english: said for english, said in messages.items() if english in shown}
