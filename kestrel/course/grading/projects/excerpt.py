"""The part of a project's notebook that the bench needs. Its timings and plots are left out."""

import ast
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from kestrel.course.checking.extract import DEFINITIONS, IMPORTS
from kestrel.course.checking.needs import Statement, changed_by, needed, statements
from kestrel.course.grading.notebook import Cell
from kestrel.course.grading.projects.rubrics import HAND_IN, Rubric

ENTRANT = "_kestrel_entrant"  # its name in the kernel
FILE_MAGICS = "writefile", "file", "run"  # they may make what a later cell imports or calls


@dataclass(frozen=True)
class Excerpt:
    cells: tuple[str, ...]
    is_named: bool  # by HAND_IN. Otherwise the notebook's own calls of `score` show what to mark
    faults: tuple[str, ...]  # why some cells are not Python


def excerpt_of(cells: Sequence[Cell], rubric: Rubric) -> Excerpt:
    sources, faults = [], []
    for cell in (each for each in cells if each.kind == "code"):
        try:
            source = ast.unparse(ast.Module(cell.statements(), []))
            list(statements([source]))  # which finds such faults as `return` outside a function
            sources.append(source)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            faults.append(f"{type(error).__name__}: {error}")
    everything = list(statements(sources))
    is_named = any(HAND_IN in each.binds for each in everything)
    aliases = {
        name
        for each in everything
        if isinstance(each.node, ast.ImportFrom) and each.node.names[0].name == "score"
        for name in each.binds
    }
    noting = _Noting({"score", *aliases})
    first = [each for each in everything if _prepares(each)]
    first += [] if is_named else _scoring(everything, noting)
    kept = _with_needs(sources, everything, first, {"*", HAND_IN if is_named else rubric.starter})
    lines: dict[int, list[str]] = {}
    for each in kept:
        node = each.node if is_named else noting.visit(each.node)
        lines.setdefault(each.cell, []).append(ast.unparse(node))
    return Excerpt(tuple("\n".join(each) for each in lines.values()), is_named, tuple(faults))


class _Noting(ast.NodeTransformer):
    """Turns `score(...)` into a call that also notes the arguments and the result."""

    def __init__(self, names: Collection[str]) -> None:
        self.names = names

    def is_score(self, node: ast.AST) -> bool:
        match node:
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name)):
                return name in self.names
        return False

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        if not self.is_score(node):
            return node
        note = ast.Attribute(ast.Name(ENTRANT), "note")
        return ast.Call(note, [node.func, *node.args], node.keywords)


def _prepares(statement: Statement) -> bool:
    """Such as `sys.path.append(...)` or `%%writefile`, which bind no name."""
    match statement.node:
        case ast.Expr(
            ast.Call(ast.Attribute(attr="run_cell_magic" | "run_line_magic"), [ast.Constant(x), *_])
        ):
            return x in FILE_MAGICS
    return not statement.changes.isdisjoint({"sys", "os", "random"})


def _scoring(everything: Sequence[Statement], noting: _Noting) -> list[Statement]:
    """The statements that call `score`, directly or through the notebook's own functions."""
    found = {each for each in everything if any(map(noting.is_score, ast.walk(each.node)))}
    while True:
        callers = {x for each in found if isinstance(each.node, DEFINITIONS) for x in each.binds}
        if not (more := {each for each in everything if each.uses & callers} - found):
            return list(found)
        found |= more


def _with_needs(
    sources: Sequence[str], everything: Sequence[Statement], first: list[Statement], names: set[str]
) -> list[Statement]:
    """`needed` sees no change that a call makes, so the calls that may make one are added."""
    imported = {name for x in everything if isinstance(x.node, IMPORTS) for name in x.binds}
    functions = {x.node.name: x for x in everything if isinstance(x.node, ast.FunctionDef)}
    while True:
        names |= {name for each in first for name in each.uses}
        places = {_place(each) for each in [*first, *needed(sources, names)]}
        kept = [each for each in everything if _place(each) in places]
        data = names.union(*(each.uses for each in kept)) - imported
        others = (x for x in everything if _place(x) not in places)
        if not (more := [each for each in others if _changed_by_calls(each, functions) & data]):
            return kept
        first = [*first, *more]


def _place(statement: Statement) -> tuple[int, int, frozenset[str]]:
    return statement.cell, statement.node.lineno, statement.binds


def _changed_by_calls(statement: Statement, functions: Mapping[str, Statement]) -> set[str]:
    """The globals that its calls of the notebook's functions change, as `fill(TABLE)` may."""
    found: set[str] = set()
    for call in [] if isinstance(statement.node, DEFINITIONS) else ast.walk(statement.node):
        if isinstance(call, ast.Call) and (function := functions.get(ast.unparse(call.func))):
            nodes = list(ast.walk(function.node))
            changed = set(filter(None, map(changed_by, nodes)))
            found |= changed & function.uses
            found.update(*(each.names for each in nodes if isinstance(each, ast.Global)))
            parameters = (each.arg for each in nodes if isinstance(each, ast.arg))
            given = zip(parameters, call.args, strict=False)
            found |= {ast.unparse(argument) for name, argument in given if name in changed}
    return found
