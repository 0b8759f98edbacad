"""Sliders that run code again, over a picture that outlives the kernel.

The picture is sent twice. One copy is in the widget, which a reopened notebook connects to its
kernel again. The other is an ordinary output, which is saved with the notebook, but which gets
updates only in the tab that ran the cell. The widget hides that one for as long as it is shown.
"""

import inspect
from collections.abc import Callable, Sequence
from html import escape
from typing import Any, Self
from uuid import uuid4

import ipywidgets
from IPython.display import DisplayHandle, display

from kestrel.base.machine import this_machine
from kestrel.course.display.picture import Picture
from kestrel.course.language.speaking import translate

# ipywidgets gives a widget this class when its kernel has gone. A slider would still move.
NO_DEAD_SLIDERS = ".kestrel-slider.jupyter-widgets-disconnected{display:none}"
# Nothing tells it of a kernel that is busy or shut down, so a picture fades if a slider leaves it.
FADE = (
    '.kestrel-slider:nth-child({place}):has([aria-valuenow]:not([aria-valuenow="{index}.0"]))'
    " ~ * .{name} .kestrel-picture{{opacity:.2;transition:opacity .2s 1s}}"
)


class Knobs:
    """One slider for each argument named. Each starts at `draw`'s own default."""

    def __init__(self, draw: Callable[..., Picture], **choices: Sequence[Any]) -> None:
        self.draw, self.still, self.note = draw, draw(), ""
        defaults = inspect.signature(draw).parameters
        self.sliders = {
            name: ipywidgets.SelectionSlider(
                options=[(str(value), value) for value in values],
                value=defaults[name].default,
                description=translate(name.replace("_", " ")),
                continuous_update=False,
                style={"description_width": "9em"},
                layout={"width": "28em", "max_width": "100%"},
            )
            for name, values in choices.items()
        }
        self._name = f"kestrel-{uuid4().hex}"  # for the styles to find these two copies by
        self.screen = ipywidgets.HTML(self._live_html())
        self.widget = ipywidgets.VBox([*self.sliders.values(), self.screen])  # to use in a layout
        self._output = DisplayHandle()
        for slider in self.sliders.values():
            slider.add_class("kestrel-slider")
            slider.observe(self._redraw, "value")

    def measured(self, what: str) -> Self:
        """Name the machine under the picture. `what` starts the sentence: "The bandwidth"."""
        machine = this_machine()
        self.note = f"{what} came from this machine: {machine.name}, CPUs: {machine.cpus}."
        self.screen.value = self._live_html()
        return self

    def _redraw(self, change: object) -> None:
        try:
            self.still = self.draw(**{name: each.value for name, each in self.sliders.items()})
        except Exception as error:  # a front end would hide it in a log, and keep a stale picture
            said = f"{type(error).__name__}: {error}"
            self.still = Picture(said, f"<pre>{escape(said)}</pre>")
        self.screen.value = self._live_html()
        self._output.update(self._repr_mimebundle_(), raw=True)

    def _ipython_display_(self) -> None:
        display(self.widget)
        self._output.display(self._repr_mimebundle_(), raw=True)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        saved = f'<div class="{self._name}-saved">{self._html()}</div>'
        return {"text/html": saved, "text/plain": self.still.alt}

    def _live_html(self) -> str:
        style = f".{self._name}-saved{{display:none}}{NO_DEAD_SLIDERS}"
        for place, slider in enumerate(self.sliders.values(), 1):
            style += FADE.format(place=place, index=slider.index, name=self._name)
        return f'<style>{style}</style><div class="{self._name}">{self._html()}</div>'

    def _html(self) -> str:
        settings = ", ".join(f"{s.description} = {s.value}" for s in self.sliders.values())
        cure = "If the sliders are missing or do nothing, run all the cells up to this one."
        note = escape(" ".join([f"Shown for {settings}.", cure, self.note]).strip())
        line = f'<p style="font-size:.85em;line-height:1.4;margin:0">{note}</p>'
        picture = f'<div class="kestrel-picture">{self.still.html()}</div>'
        return Picture(self.still.alt, picture + line)._repr_html_()
