"""Draw formulas with MathJax when the book is built, so that a page needs no script for them."""

import json
import re
import subprocess
from functools import cache
from typing import Any

from docutils import nodes

from tools.book.node import node_command
from tools.book.places import WEB

WIDE, NARROW = 700, 330  # pixels of text on a laptop, and on a phone
NOTES = re.compile(r' data-[\w-]+="[^"]*"|(?<=>)\n *')  # of use only to MathJax itself
GLYPH = re.compile(r'<path d="([^"]*)"([^>]*)></path>')


@cache
def _mathjax() -> subprocess.Popen[str]:
    """It ends with the build, when its input closes."""
    command, pipe = node_command("maths"), subprocess.PIPE
    return subprocess.Popen(command, cwd=WEB, stdin=pipe, stdout=pipe, encoding="utf-8")


@cache
def drawn(tex: str, display: bool, width: int) -> tuple[str, str]:
    """As SVG, to look at, and as MathML, for a screen reader."""
    process = _mathjax()
    assert process.stdin and process.stdout
    formula = {"tex": tex, "display": display, "width": width}
    print(json.dumps(formula), file=process.stdin, flush=True)
    if not (line := process.stdout.readline()):
        raise ValueError(f"MathJax cannot read this formula: {tex}")
    svg, mathml = (NOTES.sub("", json.loads(line)[form]) for form in ("svg", "mathml"))
    return svg.replace(' role="img"', ' aria-hidden="true"', 1), mathml


def _sharing_glyphs(page: Any, html: str) -> str:
    """A glyph's outline is written once on a page. After that it is referred to."""
    known = vars(page).setdefault("kestrel_glyphs", {})
    before = len(known)
    html = GLYPH.sub(
        lambda g: f'<use href="#glyph{known.setdefault(g[1], len(known))}"{g[2]}/>', html
    )
    new = "".join(f'<path id="glyph{i}" d="{d}"/>' for d, i in known.items() if i >= before)
    return html + (new and f'<svg class="glyphs" aria-hidden="true"><defs>{new}</defs></svg>')


def visit_inline(page: Any, node: nodes.math) -> None:
    svg, mathml = drawn(node.astext(), False, WIDE)
    page.body.append(_sharing_glyphs(page, f'<span class="formula">{svg}{_spoken(mathml)}</span>'))
    raise nodes.SkipNode


def visit_block(page: Any, node: nodes.math_block) -> None:
    (wide, mathml), (narrow, _) = (drawn(node.astext(), True, width) for width in (WIDE, NARROW))
    both = f'<div class="wide">{wide}</div><div class="narrow">{narrow}</div>{_spoken(mathml)}'
    page.body.append(_sharing_glyphs(page, f'<div class="formula">{both}</div>'))
    raise nodes.SkipNode


def _spoken(mathml: str) -> str:
    return f'<span class="visually-hidden">{mathml}</span>'


def setup(app: Any) -> None:
    app.add_html_math_renderer("kestrel", (visit_inline, None), (visit_block, None))
