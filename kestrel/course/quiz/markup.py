"""A question's Markdown as HTML, for the site or for an export."""

from collections.abc import Callable, Sequence
from html import escape

from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.dollarmath import dollarmath_plugin

Formula = Callable[[str, bool], str]  # from TeX, and whether it is displayed, to HTML


def parser(formula: Formula) -> MarkdownIt:
    """What looks like a tag, such as `<eos>`, stays text."""

    def draw(renderer: object, tokens: Sequence[Token], index: int, *_: object) -> str:
        return formula(tokens[index].content.strip(), tokens[index].type == "math_block")

    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    markdown.use(dollarmath_plugin, allow_labels=False)
    for kind in "math_inline", "math_block":
        markdown.add_render_rule(kind, draw)
    return markdown


def exported(text: str, formula: Formula) -> str:
    """For Canvas or Moodle. Neither styles a plain table."""
    html = parser(formula).render(text).strip()
    return html.replace("<table>", '<table border="1" cellpadding="4">')


def between_delimiters(tex: str, display: bool) -> str:
    """For the MathJax of the page that shows it."""
    return rf"<p>\[{escape(tex)}\]</p>" if display else rf"\({escape(tex)}\)"


def numeral(value: float) -> str:
    """6.6, where a sum gave 6.6000000000000005. A whole number keeps every digit."""
    return str(value) if isinstance(value, int) else f"{value:.15g}"
