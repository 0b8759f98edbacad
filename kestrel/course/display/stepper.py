"""Pictures to step through. They need no kernel, so they work on the published page too."""

from collections.abc import Iterable
from html import escape

from kestrel.course.display.picture import Picture

# The handlers are attributes, not a script, so that they need no ids and run in every front end.
SHOW = (
    "this.closest('.stepper').querySelectorAll(':scope > .frame').forEach("
    "(frame, i) => frame.style.visibility = i == this.value ? 'visible' : 'hidden');"
    "this.parentNode.querySelector('output').textContent = +this.value + 1"
)
MOVE = "const s = this.parentNode.querySelector('input'); s.step{}(); s.oninput()"
BUTTON = (
    "font:inherit;color:inherit;background:#8a8f9826;border:1px solid #8a8f98;border-radius:4px;"
    "padding:.25em .9em;cursor:pointer"
)


def stepper(frames: Iterable[tuple[Picture, str]]) -> Picture:
    """Each frame is a picture, and a sentence or two on what has just happened."""
    steps = list(frames)
    # All frames share one grid cell, so the controls stay put when captions differ in length.
    stack = "".join(
        f'<div class="frame" style="grid-area:1/1;visibility:{"hidden" if i else "visible"}">'
        f'{picture.html()}<p style="margin:.5em 0">{escape(caption)}</p></div>'
        for i, (picture, caption) in enumerate(steps)
    )
    controls = (
        f'<button style="{BUTTON}" onclick="{MOVE.format("Down")}">Back</button>'
        f'<button style="{BUTTON}" onclick="{MOVE.format("Up")}">Next</button>'
        f'<input type="range" min="0" max="{len(steps) - 1}" value="0" autocomplete="off" '
        f'aria-label="Step" style="flex:1;min-width:0" oninput="{SHOW}">'
        f'<span style="white-space:nowrap"><output>1</output> of {len(steps)}</span>'
    )
    return Picture(
        "\n".join(f"{i}. {caption}" for i, (_, caption) in enumerate(steps, 1)),
        '<div class="stepper" style="display:grid;grid-template-columns:100%;padding:.7em;'
        f'border:1px solid #8a8f9880;border-radius:6px">{stack}'
        f'<div style="display:flex;gap:.6em;align-items:center">{controls}</div></div>',
    )
