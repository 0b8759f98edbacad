"""Draw formulas with MathJax when the book is built, so that a page needs no script for them."""

import json
import re
import subprocess
from dataclasses import dataclass, field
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


@dataclass
class Glyphs:
    """A glyph's outline is written once on a page. After that it is referred to."""

    prefix: str  # of their ids
    known: dict[str, int] = field(default_factory=dict)
    written: int = 0

    def referred_to(self, html: str) -> str:
        def use(glyph: re.Match[str]) -> str:
            number = self.known.setdefault(glyph[1], len(self.known))
            return f'<use href="#{self.prefix}{number}"{glyph[2]}/>'

        return GLYPH.sub(use, html)

    def new_outlines(self) -> str:
        outlines = [f'<path id="{self.prefix}{i}" d="{d}"/>' for d, i in self.known.items()]
        new, self.written = "".join(outlines[self.written :]), len(outlines)
        return new and f'<svg class="glyphs" aria-hidden="true"><defs>{new}</defs></svg>'


def formula(tex: str, display: bool) -> str:
    wide, mathml = drawn(tex, display, WIDE)
    if not display:
        return f'<span class="formula">{wide}{_spoken(mathml)}</span>'
    both = f'<div class="wide">{wide}</div><div class="narrow">{drawn(tex, True, NARROW)[0]}</div>'
    return f'<div class="formula">{both}{_spoken(mathml)}</div>'


def visit(page: Any, node: nodes.math | nodes.math_block) -> None:
    glyphs = vars(page).setdefault("kestrel_glyphs", Glyphs("glyph"))
    html = glyphs.referred_to(formula(node.astext(), isinstance(node, nodes.math_block)))
    page.body.append(html + glyphs.new_outlines())
    raise nodes.SkipNode


def _spoken(mathml: str) -> str:
    return f'<span class="visually-hidden">{mathml}</span>'


def setup(app: Any) -> None:
    app.add_html_math_renderer("kestrel", (visit, None), (visit, None))
