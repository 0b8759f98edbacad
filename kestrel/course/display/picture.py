"""What every figure has in common: it is self-contained HTML, and it can be put into words."""

from collections.abc import Sequence
from html import escape

from kestrel.course.language.markup import translate_html
from kestrel.course.language.speaking import translate


class Picture:
    """The last expression of a cell, or an argument to `display`."""

    def __init__(self, alt: str, content: str = "") -> None:
        self.alt, self.content = alt, content

    def html(self) -> str:
        return self.content

    def _repr_html_(self) -> str:
        html = translate_html(self.html())
        return f'<div class="kestrel" style="max-width:720px;margin:.4em auto">{html}</div>'

    def __repr__(self) -> str:
        return translate(self.alt)


def svg(width: float, height: float, alt: str, body: str) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:g} {height:g}" role="img" '
        f'aria-label="{escape(alt)}" style="display:block;width:100%;height:auto">{body}</svg>'
    )


def table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> Picture:
    """Format numbers before passing them. They are set to the right, and sentences to the left."""
    rows = list(rows)
    left = {0} | {i for row in rows for i, cell in enumerate(row) if len(str(cell)) > 30}

    def line(tag: str, cells: Sequence[object]) -> str:
        style = "padding:.25em .7em;border-bottom:1px solid #8a8f9860;text-align:"
        tags = [tag if str(cell) else "td" for cell in cells]  # an empty corner heads nothing
        return "".join(
            f'<{tag} style="{style}{"left" if i in left else "right"}">{escape(str(cell))}</{tag}>'
            for i, (tag, cell) in enumerate(zip(tags, cells, strict=True))
        )

    body = f"<tr>{line('th', header)}</tr>" + "".join(f"<tr>{line('td', r)}</tr>" for r in rows)
    return Picture(
        "\n".join(" | ".join(map(str, row)) for row in [header, *rows]),
        '<div style="overflow-x:auto" tabindex="0">'  # so that a keyboard can scroll it
        f'<table style="margin:auto;width:auto">{body}</table></div>',
    )
