"""Sliders that run code again, with a still picture for pages that have no kernel."""

import inspect
from collections.abc import Callable, Sequence
from html import escape
from typing import Any

import ipywidgets

from kestrel.course.display.picture import Picture


class Knobs:
    """One slider for each argument named. Each starts at `draw`'s own default."""

    def __init__(self, draw: Callable[..., Picture], **choices: Sequence[Any]) -> None:
        self.draw, self.still = draw, draw()
        defaults = inspect.signature(draw).parameters
        self.sliders = {
            name: ipywidgets.SelectionSlider(
                options=[(str(value), value) for value in values],
                value=defaults[name].default,
                description=name.replace("_", " "),
                continuous_update=False,
                style={"description_width": "9em"},
                layout={"width": "28em", "max_width": "100%"},
            )
            for name, values in choices.items()
        }
        self.screen = ipywidgets.HTML(self.still._repr_html_())
        self.widget = ipywidgets.VBox([*self.sliders.values(), self.screen])
        for slider in self.sliders.values():
            slider.observe(self._redraw, "value")

    def _redraw(self, change: object) -> None:
        try:
            picture = self.draw(**{name: slider.value for name, slider in self.sliders.items()})
        except Exception as error:  # a front end would hide it in a log, and keep a stale picture
            picture = Picture("", f"<pre>{escape(f'{type(error).__name__}: {error}')}</pre>")
        self.screen.value = picture._repr_html_()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        """A live front end takes the widget. `_config.yml` has the book take the HTML."""
        settings = ", ".join(f"{s.description} = {s.value}" for s in self.sliders.values())
        note = f"Shown for {escape(settings)}. In a running notebook, sliders change this."
        still = f'{self.still.html()}<p style="font-size:.85em;opacity:.8;margin:0">{note}</p>'
        view = {"model_id": self.widget.model_id, "version_major": 2, "version_minor": 0}
        return {
            "application/vnd.jupyter.widget-view+json": view,
            "text/html": Picture(self.still.alt, still)._repr_html_(),
            "text/plain": self.still.alt,
        }
