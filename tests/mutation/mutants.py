"""The mutants of an answer's source. Each differs from it in one place."""

import ast
import copy
from collections import Counter
from dataclasses import dataclass

FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef
SWAPS = {ast.Lt: ast.LtE, ast.Gt: ast.GtE, ast.Eq: ast.NotEq, ast.Is: ast.IsNot, ast.In: ast.NotIn}
SWAPS |= {ast.And: ast.Or}
SWAPS |= {after: before for before, after in SWAPS.items()}
DROPPED = ast.Expr, ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Delete, ast.If, ast.Raise
DROPPED += ast.Break, ast.Continue, ast.Assert


@dataclass(frozen=True)
class Mutant:
    name: str  # says what changed, with no line number, so that it outlives edits elsewhere
    source: str


class Answer:
    """`given` names the helpers that the chapter supplies, which a reader does not write."""

    def __init__(self, source, given=()):
        self.tree = _SpellOutBlockSize().visit(ast.parse(source))
        written = (*FUNCTIONS, ast.ClassDef)
        own = [n for n in self.tree.body if isinstance(n, written) and n.name not in given]
        self.places = [place for node in own for place in _places(node)]
        imports = (n for n in ast.walk(self.tree) if isinstance(n, ast.alias))
        self.imported = {(n.asname or n.name).partition(".")[0] for n in imports}
        self.inputs = [found for place in self.places for found in self._inputs(*place)]

    def watched(self):
        """The source, with every input passed through `seen(its number, its value)`."""
        edits = {}
        for number, (node, variable, _) in enumerate(self.inputs):
            if variable:
                edits.setdefault(node, []).append(_then(f"seen({number}, {variable})"))
            else:
                edits.setdefault(node, []).append(_inside_seen(number))
        return f"{self._edited(edits)}\nfrom mutation.watching import seen\n"

    def mutants(self, values):
        """`values` has, by an input's number, the value that the check gives it most often."""
        changes = [change for place in self.places for change in _changes(*place)]
        for number, value in sorted(values.items()):
            node, variable, where = self.inputs[number]
            edit = _then(f"{variable} = {value!r}") if variable else _by(repr(value))
            changes.append((node, edit, f"fix {variable or ast.unparse(node)}", where))
        times = Counter()
        for node, edit, what, where in changes:
            name = what if where is None else f"{what} @ {_first_line(where)}"
            times[name] += 1
            again = f" #{times[name]}" if times[name] > 1 else ""
            yield Mutant(name + again, self._edited({node: [edit]}))

    def _inputs(self, node, parent, statement):
        """Parameters, sizes and fields: all that a reader might write as a literal instead."""
        if isinstance(node, FUNCTIONS):
            yield from ((node, each.arg, node) for each in node.args.args + node.args.kwonlyargs)
        elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple):
            if not isinstance(node.value, ast.Tuple):
                names = [x.id for x in node.targets[0].elts if isinstance(x, ast.Name)]
                yield from ((node, name, node) for name in names if name != "_")
        elif _is_size_or_field(node, parent) and _root(node) not in self.imported:
            yield node, None, statement

    def _edited(self, edits):
        copies = {}
        tree = copy.deepcopy(self.tree, copies)
        by_copy = {copies[id(node)]: functions for node, functions in edits.items()}
        return ast.unparse(ast.fix_missing_locations(_Apply(by_copy).visit(tree))) + "\n"


class _SpellOutBlockSize(ast.NodeTransformer):
    """`pool.blocks_for(n)` hides a size that readers do write as a literal."""

    def visit_Call(self, node):
        self.generic_visit(node)
        if isinstance(node.func, ast.Attribute) and node.func.attr == "blocks_for":
            pool, tokens = ast.unparse(node.func.value), ast.unparse(node.args[0])
            return ast.parse(f"-(-({tokens}) // {pool}.block_size)", mode="eval").body
        return node


class _Apply(ast.NodeTransformer):
    def __init__(self, edits):
        self.edits = edits

    def visit(self, node):
        result = self.generic_visit(node)
        for edit in self.edits.get(node, ()):
            result = edit(result)
        return result


def _places(node, parent=None, statement=None):
    """Each node that runs, with its parent and its statement. Messages and types are left out."""
    statement = node if isinstance(node, ast.stmt) else statement
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    yield node, parent, statement
    if isinstance(node, ast.Raise):
        return
    for field, value in ast.iter_fields(node):
        if field not in ("annotation", "returns", "decorator_list", "bases"):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from _places(child, node, statement)


def _changes(node, parent, statement):
    """(node, edit, what it does, the statement that it is in)"""
    if isinstance(node, DROPPED):
        yield node, lambda _: ast.Pass(), f"drop {_first_line(node)}", None
    if isinstance(node, ast.Constant) and isinstance(value := node.value, int | float):
        others = {bool: [not value], int: [value + 1, value - 1], float: [2 * value or 1.0]}
        for other in others[type(value)]:
            yield node, _by(repr(other)), f"{value!r} -> {other!r}", statement
    for index, operator in enumerate(node.ops if isinstance(node, ast.Compare) else ()):
        swapped = copy.deepcopy(node)
        swapped.ops[index] = SWAPS[type(operator)]()
        yield node, _by(ast.unparse(swapped)), f"use {ast.unparse(swapped)}", statement
    if isinstance(node, ast.BoolOp):
        swapped = ast.unparse(ast.BoolOp(SWAPS[type(node.op)](), node.values))
        yield node, _by(swapped), "swap and/or", statement


def _is_size_or_field(node, parent):
    match node:
        case ast.Call(ast.Name("len")) | ast.Subscript(ast.Attribute(attr="shape")):
            return True
        case ast.Attribute(ctx=ast.Load()):
            return not any(node is getattr(parent, side, None) for side in ("func", "value")) or (
                isinstance(parent, ast.stmt | ast.keyword)
            )
    return False


def _root(node):
    while isinstance(node, ast.Attribute):
        node = node.value
    return getattr(node, "id", None)


def _by(expression):
    return lambda _: ast.parse(expression, mode="eval").body


def _inside_seen(number):
    return lambda node: ast.Call(ast.Name("seen"), [ast.Constant(number), node], [])


def _then(code):
    """Run `code` as soon as a function's parameters, or an assignment's names, have values."""

    def edit(node):
        if isinstance(node, FUNCTIONS):
            node.body[:0] = ast.parse(code).body
            return node
        return [*(node if isinstance(node, list) else [node]), *ast.parse(code).body]

    return edit


def _first_line(statement):
    if isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
        return statement.name
    return ast.unparse(statement).splitlines()[0].removesuffix(":")[:70]
