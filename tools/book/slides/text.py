"""Cut a chapter's Markdown into blocks, and a paragraph into sentences, in English or Chinese."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from html import unescape

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from mdit_py_plugins.dollarmath import dollarmath_plugin

MARKDOWN = MarkdownIt().enable("table").use(dollarmath_plugin)
LINK = re.compile(r"</?a\b[^>]*>")  # a deck is taken away from the site
STOP = re.compile(r"[.?!](?:&quot;|\)|</em>|</strong>)*\s+|[。？！](?:[”）]|</em>|</strong>)*\s*")
PAIRS = (
    ("<em>", "</em>"),
    ("<strong>", "</strong>"),
    ("<code>", "</code>"),
    ("<span", "</span>"),
    ("(", ")"),
    ("（", "）"),
    ("“", "”"),
)


@dataclass(frozen=True)
class Block:
    kind: str  # "h1" to "h6", "paragraph", "table", "math_block", "bullet_list" and so on
    html: str

    @property
    def inside(self) -> str:
        """Of a paragraph or a heading, on one line."""
        return re.sub(r"^<\w+>|</\w+>$", "", self.html).replace("\n", " ")

    @property
    def sentences(self) -> list[str]:
        return sentences(self.inside)


def blocks(source: str) -> Iterator[Block]:
    """Raw HTML is left out, and so is whatever is folded."""
    folded = 0
    for node in SyntaxTreeNode(MARKDOWN.parse(source)).children:
        html = MARKDOWN.renderer.render(node.to_tokens(), MARKDOWN.options, {}).strip()
        if not folded and node.type != "html_block":
            yield Block(node.tag if node.type == "heading" else node.type, LINK.sub("", html))
        folded += html.count("<details") - html.count("</details>")


def inline(source: str) -> str:
    return MARKDOWN.renderInline(source)


def sentences(html: str) -> list[str]:
    """A stop inside emphasis, code, a formula, brackets or a quotation ends nothing."""
    found, start = [], 0
    for stop in STOP.finditer(html):
        piece = html[start : stop.end()]
        is_closed = all(piece.count(left) <= piece.count(right) for left, right in PAIRS)
        if is_closed and piece.count("&quot;") % 2 == 0:
            found.append(piece.strip())
            start = stop.end()
    return found + ([rest] if (rest := html[start:].strip()) else [])


def plain(html: str) -> str:
    return unescape(re.sub(r"<[^>]*>", "", html))


def words(*html: str) -> int:
    """Of English."""
    return sum(len(plain(each).split()) for each in html)
