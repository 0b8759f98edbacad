"""Give a page the frames that its sliders choose among. Each is fetched when it is wanted."""

import hashlib
import json
from html import escape
from pathlib import Path

from nbformat import NotebookNode

from kestrel.course.language.markup import translate_html
from kestrel.course.language.speaking import translate
from tools.book.frames import FRAMES


def translate_frames(knobs: NotebookNode) -> None:
    knobs["frames"] = list(map(translate_html, knobs["frames"]))
    for slider in knobs["sliders"]:
        slider.update(name=translate(slider["name"]), labels=list(map(translate, slider["labels"])))


def publish_frames(output: NotebookNode, site: Path) -> None:
    """Move an output's frames into files, and leave the first on the page."""
    if not (knobs := output.get("data", {}).pop(FRAMES, None)):
        return
    translate_frames(knobs)
    # Named by content, so that no browser mixes the frames of two builds.
    name = hashlib.sha256(json.dumps(knobs).encode()).hexdigest()[:12]
    (folder := site / "_static/frames" / name).mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(knobs["frames"]):
        (folder / f"{number}.html").write_text(frame, "utf-8")
    first = 0
    for slider in knobs["sliders"]:
        first = first * len(slider["labels"]) + slider["at"]
    shown = ", ".join(f"{s['name']} = {s['labels'][s['at']]}" for s in knobs["sliders"])
    what, _, machine = knobs["note"].partition(" came from this machine: ")
    note = what and f"{what} came from the machine that built this book: {machine}"
    output.data["text/html"] = (
        f'<div class="kestrel knobs" data-frames="{name}" '
        f'data-sliders="{escape(json.dumps(knobs["sliders"]))}">'
        f'<div class="frame">{knobs["frames"][first]}</div>'
        f'<p class="aside without-scripts">Shown for {escape(shown)}. Sliders need JavaScript.</p>'
        + (f'<p class="aside">{escape(note)}</p>' if note else "")
        + "</div>"
    )
