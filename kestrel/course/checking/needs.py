"""Which statements of a chapter some code depends on, so that the rest need not run."""

import ast
import copy
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from kestrel.course.checking.extract import DEFINITIONS, IMPORTS, globals_used

COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp


@dataclass(frozen=True, eq=False)
class Statement:
    cell: int  # its place among the cells given
    node: ast.stmt
    binds: frozenset[str]  # or deletes
    changes: frozenset[str]  # as `rows.append(x)` and `rows[0] = x` change `rows`
    uses: frozenset[str]


def statements(cells: Sequence[str]) -> Iterator[Statement]:
    """An import of several names counts as one statement for each.

    A change that a called function makes is not seen.
    """
    for number, source in enumerate(cells):
        for whole in ast.parse(source).body:
            for node in _each_import(whole) if isinstance(whole, IMPORTS) else [whole]:
                here = list(_in_this_scope(node))
                yield Statement(
                    number,
                    node,
                    binds=frozenset(filter(None, map(_bound, here))),
                    changes=frozenset(filter(None, map(changed_by, here))),
                    uses=frozenset(globals_used(ast.unparse(node))).union(*map(_updated, here)),
                )


def needed(
    cells: Sequence[str], names: Collection[str], given: Collection[str] = ()
) -> list[Statement]:
    """In order, the statements that make or change `names`, and all that those need in turn.

    The caller supplies the names in `given`.
    """
    everything = list(statements(cells))
    made = {name for s in everything if not isinstance(s.node, IMPORTS) for name in s.binds}
    wanted = set(names) - set(given)
    while True:
        # `np.copyto(a, b)` does not change `np`: only what the chapter made can be changed.
        found = [s for s in everything if wanted & (s.binds | (s.changes & made))]
        if not (more := {name for s in found for name in s.uses} - wanted - set(given)):
            return found
        wanted |= more


def _each_import(node: ast.Import | ast.ImportFrom) -> Iterator[ast.stmt]:
    for alias in node.names:
        (one := copy.copy(node)).names = [alias]
        yield one


def _in_this_scope(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if isinstance(node, COMPREHENSIONS):  # its variables are its own, but for those of `:=`
        yield from (each.target for each in ast.walk(node) if isinstance(each, ast.NamedExpr))
    elif not isinstance(node, (*DEFINITIONS, ast.Lambda)):
        for child in ast.iter_child_nodes(node):
            yield from _in_this_scope(child)


def _bound(node: ast.AST) -> str | None:
    match node:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return name
        case ast.alias(name, asname):
            return (asname or name).partition(".")[0]
        case ast.Name(name, ast.Store() | ast.Del()):
            return name
        case ast.ExceptHandler(name=caught) | ast.MatchAs(name=caught) | ast.MatchStar(caught):
            return caught
    return None


def _updated(node: ast.AST) -> list[str]:
    """`n += 1` and `del n` need an `n`, though Python's symbol table counts neither as a use."""
    match node:
        case ast.AugAssign(ast.Name(name)) | ast.Name(name, ast.Del()):
            return [name]
    return []


def changed_by(node: ast.AST) -> str | None:
    """The name whose object this node changes, if it does."""
    match node:
        case ast.Subscript(owner) | ast.Attribute(owner) if not isinstance(node.ctx, ast.Load):
            return _root(owner)
        case ast.Call(ast.Name("setattr" | "delattr"), [owner, *_]):
            return _root(owner)
        case ast.Expr(ast.Call(ast.Attribute(owner))):
            return _root(owner)
    return None


def _root(node: ast.expr) -> str | None:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None
