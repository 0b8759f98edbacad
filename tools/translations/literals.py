"""Find the messages in Python source that has no marks: the strings that a reader could be shown.

It errs towards too many. A string that is never shown has itself as its translation.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import product

from kestrel.course.language.markdown import has_words, messages_in_html, messages_of
from kestrel.course.language.phrasebook import FIELD

HOLE = "\ue000"  # around a field's expression, until the fields are numbered
# Fields side by side are one, and so are an exception's name and what it says.
HOLES = re.compile(f"(?:{HOLE}[^{HOLE}]*{HOLE}(?:(?<=__name__{HOLE}): (?={HOLE}))?)+")
FORMAT_FIELD = re.compile(r"(?<![\w}^\\])\{(?:[a-z_]{2,}|x)?(?::[^{}]*|![rs])?\}")
MARKDOWN = re.compile(r"[.?:`]\n\n|\n\n[A-Z{`]|^(?:```|\| |- |#+ )", re.M)
HTML = re.compile(r"</?(?:p|div|span|b|button|summary|details|svg|g|text|table|tr|li|h\d)\b")
CODE_LIKE = re.compile(r"""[\w-]*[_.=/\\#@]\S*[^.]|.*(?:="|\w:\w.*;).*|def .*|[A-Z\d_]+""", re.S)
UNSEEN_CALLS = re.compile(
    r"print|(get|has|set)attr|TypeVar|re\.\w+|(typer\.)?(Option|Argument)|Path|importlib\..*"
    r"|np\.(?!array).*|(Runtime|Assertion|Type|NotImplemented)Error|today\.\w+|show"
    r"|.*\.(get|pop|setdefault|startswith|endswith|encode|decode|split|r?partition|replace|glob"
    r"|remove(pre|suf)fix|read_text|write_text|open|set_[xy]scale|index|count|astype|connect)"
)
UNSEEN_KEYWORDS = {
    *("anchor", "ha", "va", "loc", "linestyle", "ls", "marker", "where", "weight", "axis", "which"),
    *("xycoords", "textcoords", "color", "facecolor", "edgecolor", "cmap", "aspect", "family"),
    *("interpolation", "origin", "drawstyle", "xscale", "yscale", "encoding", "errors", "dtype"),
    *("device", "kernels", "layout", "style", "arrowprops", "fontweight", "align", "mode"),
}


def python_messages(source: str) -> Iterator[tuple[str, list[str]]]:
    """Each message, and what its fields stand for."""
    for text in _strings(ast.parse(source)):
        expressions = [
            each[0].strip(HOLE).replace(HOLE * 2, " + ") for each in HOLES.finditer(text)
        ]
        first, *others = HOLES.split(text)
        numbered = first + "".join(f"{{v{place}}}{rest}" for place, rest in enumerate(others))
        for passage in _passages(numbered):
            if has_words(passage) and not CODE_LIKE.fullmatch(
                re.sub("<a .*?>|`.*?`", "x", passage)
            ):
                yield _renumbered(passage, expressions)


def _renumbered(passage: str, expressions: Sequence[str]) -> tuple[str, list[str]]:
    notes: list[str] = []

    def rename(field: re.Match[str]) -> str:
        name = f"{{v{len(notes) + 1}}}"
        notes.append(f"{name}: {expressions[int(field[0][2:-1])][:40]}")
        return name

    return FIELD.sub(rename, passage), notes


def _passages(text: str) -> list[str]:
    """The pieces in which it will be looked up."""
    if MARKDOWN.search(text):
        return messages_of(text)
    return messages_in_html(text) if HTML.search(text) else [text.strip()]


def _strings(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield FORMAT_FIELD.sub(lambda field: _hole(field[0][1:-1] or "a value"), node.value)
    elif isinstance(node, ast.JoinedStr | ast.BinOp) and _is_text(node):
        fields: list[ast.expr] = []
        yield from _wordings(node, fields)
        for field in fields:
            yield from _strings(field)
    else:
        yield from _implied(node)
        for child in _shown_children(node):
            yield from _strings(child)


def _implied(node: ast.AST) -> Iterator[str]:
    """A word that joins a list, and the names of sliders."""
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Constant(value=str(word)), attr="join")):
            yield _hole("an item") + word + _hole("the next")
        case ast.Call(func=ast.Name(id="Knobs"), keywords=keywords):
            yield from (each.arg.replace("_", " ") for each in keywords if each.arg)


def _shown_children(node: ast.AST) -> Sequence[ast.AST]:
    match node:
        case ast.Expr(value=ast.Constant()) | ast.Assert() | ast.Compare() | ast.arg():
            return []
        case ast.Subscript(value=value, ctx=ast.Load()):
            return [value]
        case ast.Call(func=ast.Attribute(value=ast.Constant(), attr="join"), args=arguments):
            return arguments
        case ast.Call(func=ast.Attribute(value=value, attr="get"), args=[_, *default]):
            return [value, *default]
        case ast.Call(func=function) if UNSEEN_CALLS.fullmatch(ast.unparse(function)):
            return [function]
        case ast.Call(func=ast.Name(id="Exercise"), keywords=keywords):
            return [each for each in keywords if each.arg != "name"]
        case ast.Call(func=ast.Name(id="Heavy"), args=arguments, keywords=keywords):
            return [*arguments[2:3], *(each for each in keywords if each.arg == "needs")]
        case ast.keyword(arg=name) if name in UNSEEN_KEYWORDS:
            return []
    return list(ast.iter_child_nodes(node))


def _is_text(node: ast.expr) -> bool:
    match node:
        case ast.JoinedStr() | ast.Constant(value=str()):
            return True
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return _is_text(left) or _is_text(right)
    return False


def _wordings(node: ast.expr, fields: list[ast.expr]) -> list[str]:
    """A choice between two texts, such as a plural's "s", makes a message for each."""
    match node:
        case ast.Constant(value=str(text)):
            return [text]
        case ast.JoinedStr(values=parts):
            return _in_a_row(parts, fields)
        case ast.BinOp(left=left, right=right) if _is_text(node):
            return _in_a_row([left, right], fields)
        case ast.FormattedValue(value=value, conversion=-1):
            return _wordings(value, fields)
        case ast.IfExp(body=one, orelse=other) if _is_text(one) and _is_text(other):
            return _wordings(one, fields) + _wordings(other, fields)
        case ast.BinOp(left=text, op=ast.Mult(), right=ast.Compare()) if _is_text(text):
            return [*_wordings(text, fields), ""]
    fields.append(node := node.value if isinstance(node, ast.FormattedValue) else node)
    return [_hole(ast.unparse(node))]


def _in_a_row(parts: Sequence[ast.expr], fields: list[ast.expr]) -> list[str]:
    return ["".join(each) for each in product(*(_wordings(part, fields) for part in parts))]


def _hole(expression: str) -> str:
    return f"{HOLE}{expression}{HOLE}"
