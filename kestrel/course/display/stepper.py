"""Pictures to step through. They need no kernel, so they work on the published page too.

The markup is a plain list of every frame. The style sheet turns it into a stepper only where
scripts run, so the list is what remains without scripts, or in a notebook that is not trusted.
"""

from collections.abc import Iterable
from html import escape

from kestrel.course.display.palette import PLAIN
from kestrel.course.display.picture import Picture

PRINTED = 4  # pictures, evenly spread from the first to the last. Every caption is printed.
BUTTON = (
    f"font:inherit;color:inherit;background:{PLAIN}26;border:1px solid {PLAIN};border-radius:4px;"
    "padding:.25em .9em;cursor:pointer"
)

# All frames share one grid cell, so the controls stay put when captions differ in length.
STYLE = f"""
.stepper {{padding:.7em;border:1px solid {PLAIN}80;border-radius:6px}}
.stepper .caption {{margin:.5em 0}}
.stepper button {{{BUTTON}}}
.stepper input {{flex:1;min-width:0;min-height:24px}}
.stepper [role=status] {{position:absolute;width:1px;height:1px;overflow:hidden;
  clip-path:inset(50%)}}
@media screen and (scripting:enabled) {{
  .stepper {{display:grid;grid-template-columns:100%}}
  .stepper > .frame {{grid-area:1/1}}
  .stepper > .away {{visibility:hidden}}
  .stepper .caption > b {{display:none}}
  .stepper > .controls {{display:flex!important;position:relative;gap:.6em;align-items:center;
    white-space:nowrap}}
}}
@media print {{
  .stepper > .frame {{break-inside:avoid}}
  .stepper > .between > :not(.caption) {{display:none!important}}
}}"""

# The handlers are attributes, not a script, so that they need no ids and run in every front end.
SHOW = (
    "const frames = this.closest('.stepper').querySelectorAll(':scope > .frame');"
    "frames.forEach((frame, i) => frame.classList.toggle('away', i != this.value));"
    "const step = this.parentNode.querySelector('output');"
    "step.textContent = +this.value + 1;"
    "this.setAttribute('aria-valuetext', step.parentNode.textContent);"
    "this.parentNode.querySelector('[role=status]').textContent ="
    "frames[this.value].lastElementChild.textContent"
)
MOVE = "const s = this.parentNode.querySelector('input'); s.step{}(); s.oninput()"
# JupyterLab has its own uses for these keys: Left folds the section. Shift+Enter is left to it.
KEEP_KEYS = (
    "if (/^(Arrow.*|Page.*|Home|End|Enter| )$/.test(event.key) && !event.shiftKey"
    " && !event.ctrlKey && !event.metaKey) event.stopPropagation()"
)


def stepper(frames: Iterable[tuple[Picture, str]]) -> Picture:
    """Each frame is a picture, and a sentence or two on what has just happened."""
    if not (steps := list(frames)):
        raise ValueError("A stepper needs at least one frame.")
    last = len(steps) - 1
    printed = {round(last * i / (PRINTED - 1)) for i in range(PRINTED)}
    stack = "".join(
        f'<div class="frame{" away" if i else ""}{"" if i in printed else " between"}">'
        f'{picture.html()}<p class="caption"><b>Step {i + 1}. </b>{escape(caption)}</p></div>'
        for i, (picture, caption) in enumerate(steps)
    )
    controls = (
        f'<div class="controls" style="display:none" onkeydown="{escape(KEEP_KEYS, False)}">'
        f'<button type="button" onclick="{MOVE.format("Down")}">Back</button>'
        f'<button type="button" onclick="{MOVE.format("Up")}">Next</button>'
        f'<input type="range" min="0" max="{last}" value="0" autocomplete="off" '
        f'aria-label="Step" aria-valuetext="1 of {len(steps)}" oninput="{SHOW}">'
        f'<span aria-hidden="true"><output>1</output> of {len(steps)}</span>'
        '<span role="status"></span></div>'
    )
    return Picture(
        "\n".join(f"{i}. {caption}" for i, (_, caption) in enumerate(steps, 1)),
        f'<div class="stepper" role="group" aria-label="A figure in {len(steps)} steps">'
        f"{stack}{controls}<style>{STYLE}</style></div>",
    )
