"""Part an exercise's cell into its statement, which is prose, and the code to start from."""

import ast
import re
from dataclasses import dataclass
from html import escape

from kestrel.course.checking.extract import DEFINITIONS

CHECK = re.compile(r'^today\.check\("(\w+)", \1\)\s*\Z', re.M)
LINT_NOTE = re.compile(r" +# noqa:.*")
OPENING_COMMENT = re.compile(r"(?:# .*\n)*")


@dataclass(frozen=True)
class Starter:
    name: str
    statement: str  # HTML
    code: str


def starter_of(cell: str) -> Starter:
    if not (check := CHECK.search(cell)):
        raise ValueError(f'An exercise\'s cell must end with today.check("name", name):\n{cell}')
    code = LINT_NOTE.sub("", cell[: check.start()])
    opening = OPENING_COMMENT.match(code)
    assert opening
    statement = _paragraphs(re.sub(r"(?m)^# ", "", opening[0]))
    tree, lines = ast.parse(code := code[opening.end() :]), code.splitlines()
    described = [n for n in ast.walk(tree) if isinstance(n, DEFINITIONS) and ast.get_docstring(n)]
    for node in sorted(described, key=lambda node: node.lineno):
        whose = "" if node.name == check[1] else f"`{node.name}`: "
        statement += _paragraphs(f"{whose}{ast.get_docstring(node)}")
    for node in sorted(described, key=lambda node: -node.lineno):
        words, *rest = node.body
        kept = [] if rest else [" " * words.col_offset + "pass"]
        blank_follows = bool(rest) and not lines[words.end_lineno or 0].strip()
        lines[words.lineno - 1 : (words.end_lineno or 0) + blank_follows] = kept
    return Starter(check[1], statement, "\n".join(lines).strip())


def _paragraphs(text: str) -> str:
    marked = re.sub(r"`([^`]+)`", r'<code class="literal">\1</code>', escape(text, quote=False))
    return "".join(f"<p>{' '.join(each.split())}</p>" for each in marked.split("\n\n") if each)
