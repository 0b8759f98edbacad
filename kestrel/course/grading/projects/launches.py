"""Project 3's bench, in a second sandbox, into which only a student's Triton kernels come.

Triton's interpreter runs a kernel as Python, beside the code that traces it. So a kernel may use
Triton's language and nothing else: no other module, no private name, and no change to an object.
"""

import ast
import builtins
import inspect
import json
import math
import runpy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from kestrel.course.checking.extract import globals_used
from kestrel.course.grading.judge import MAX_FEEDBACK, NOT_GRADED, Line
from kestrel.course.grading.values import unpacked
from kestrel.course.labs import scoring
from kestrel.course.labs.gpu_lab import report, tl, trace
from kestrel.lessons.gpu.cards import T4
from kestrel.lessons.gpu.worker import worker

MODULES = {"triton", "triton.language", "math"}
TOOLKITS = {"kestrel.lessons.gpu.toolkit", "kestrel.kernels.triton.toolkit"}
TOOLKITS |= {"kestrel.course.labs.gpu_lab"}
TOOLS = {"tl", "triton", "tensor", "constexpr"}  # what those pass on from Triton
BUILT_IN = {"range", "min", "max", "abs", "len", "int", "float", "bool", "tuple", "print"}
MEMBERS = {"jit", "language", "math", "next_power_of_2", "to", "T", "shape", "element_ty", "value"}
MEMBERS |= {"dtype", "type", "numel", "logical_and", "logical_or", "NONE", "ALL"}
OUTSIDE = {"jit", "constexpr", "float", "int", "log", "log2", "sqrt"}  # calls outside a kernel
STATEMENTS = ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return, ast.Assert, ast.Pass
BLOCKS = ast.If, ast.For, ast.While
TRIAL = """from kestrel.course.labs.gpu_lab import tl, triton
@triton.jit
def kernel(out):
    tl.store(out, 1.0)
"""


class Foreign(Exception):
    """The argument is code that is not known to be Triton's language."""


def try_out() -> None:
    """Raise if this machine cannot trace and compile a kernel."""
    for interprets in True, False:
        worker(interprets).timeout = 0  # none: the grader keeps the time, as the instructor set it
    kernel = _loaded(TRIAL)
    trace(kernel, (1,), torch.zeros(1))
    report(kernel, T4, torch.zeros(1))


def send_score(line: Line, launches: str, tokens: int, seed: int) -> None:
    """`launches` is what `Entrant.plan` returned. Send a result, and its KiB or its feedback."""
    try:
        plan = [_launch(*each) for each in unpacked(launches)]
        line.send("measured", "", json.dumps(scoring.score(lambda *_: plan, tokens, seed=seed)))
    except Foreign as error:
        said = f"A kernel uses `{error}`, which the grader does not know as Triton's language."
        line.send(NOT_GRADED, "", said[:MAX_FEEDBACK])
    except (ValueError, TypeError, SyntaxError, LookupError, AttributeError, NameError) as error:
        result = "crashed" if str(error).startswith("Triton crashed") else "not right"
        line.send(result, "", str(error)[:MAX_FEEDBACK])


def _launch(source: str, grid: Any, constants: dict[str, Any]) -> scoring.Launch:
    for value in constants.values():
        if not isinstance(value, int | float | str | None):
            raise Foreign(value)
    return scoring.Launch(_loaded(vetted(source)), grid, constants)


def _loaded(source: str) -> Any:
    """From a file, since Triton reads a kernel's source."""
    (path := Path(f"kernel_{abs(hash(source))}.py").resolve()).write_text(source, "utf-8")
    return runpy.run_path(str(path))["kernel"]


def vetted(source: str) -> str:
    """The same module without the imports that it does not use, or else raise Foreign."""
    nodes = ast.parse(source).body
    code = [each for each in nodes if not isinstance(each, ast.Import | ast.ImportFrom)]
    used = {name for each in code for name in globals_used(ast.unparse(each))}
    language = {x for x in tl.__all__ if not inspect.ismodule(getattr(tl, x, None))}
    members = {x for x in {*language, *MEMBERS, *dir(math)} if not x.startswith(("_", "atomic"))}
    imports = dict(found for each in nodes for found in _imports(each, used, members))
    known = BUILT_IN | imports.keys()
    functions = {each.name for each in code if isinstance(each, ast.FunctionDef)}
    constants: set[str] = set()
    for node in code:
        _check_nodes(node, members)
        for part in _run_on_import(node):
            for each in ast.walk(part):
                if isinstance(each, ast.Call) and _last_name(each.func) not in OUTSIDE:
                    raise Foreign(ast.unparse(each))
                if isinstance(each, ast.Name) and each.id in OUTSIDE & constants:
                    raise Foreign(each.id)
            _require_known(globals_used(ast.unparse(part)), known | constants)
        constants |= _bound(node)
    _require_known(used, known | functions | constants)
    if shadowed := sorted(constants & {*known, *dir(builtins)}):
        raise Foreign(shadowed[0])
    return "\n".join([*imports.values(), *map(ast.unparse, code)])


def _imports(node: ast.stmt, used: set[str], members: set[str]) -> Iterator[tuple[str, str]]:
    """Each name that it binds and that is used, with a statement that imports only that."""
    for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else []:
        if (name := (alias.asname or alias.name).partition(".")[0]) not in used:
            continue
        if isinstance(node, ast.ImportFrom):
            is_ours = node.module in TOOLKITS and alias.name in TOOLS
            is_known = is_ours or (node.module in MODULES and alias.name in members)
            text = ast.unparse(ast.ImportFrom(node.module, [alias], 0))
        else:
            is_known, text = alias.name in MODULES, ast.unparse(ast.Import([alias]))
        if not is_known:
            raise Foreign(text)
        yield name, text


def _check_nodes(statement: ast.stmt, members: set[str]) -> None:
    for node in ast.walk(statement):
        match node:
            case ast.Attribute(attr=name, ctx=context):
                is_fine = name in members and isinstance(context, ast.Load)
            case ast.Subscript(ctx=context):
                is_fine = isinstance(context, ast.Load)
            case ast.Name(name) | ast.keyword(str() as name) | ast.arg(name):
                is_fine = not name.startswith("__") and name not in ("_semantic", "_generator")
            case ast.FunctionDef(decorator_list=[decorator]):
                called = decorator.func if isinstance(decorator, ast.Call) else decorator
                is_fine = node is statement and _last_name(called) == "jit"
            case ast.stmt():
                is_fine = isinstance(node, (*STATEMENTS, *BLOCKS))
            case _:
                is_fine = not isinstance(node, ast.Lambda | ast.NamedExpr)
        if not is_fine:
            raise Foreign(ast.unparse(node).splitlines()[0])


def _run_on_import(node: ast.stmt) -> list[ast.expr]:
    """The expressions that run outside any kernel. Any other kind of statement is Foreign."""
    match node:
        case ast.FunctionDef(args=arguments, decorator_list=decorators, returns=returns):
            notes = [each.annotation for each in ast.walk(arguments) if isinstance(each, ast.arg)]
            parts = *decorators, *arguments.defaults, *arguments.kw_defaults, *notes, returns
            return [each for each in parts if each]
        case ast.Assign(value=value):
            return [value]
        case ast.AnnAssign(annotation=annotation, value=ast.expr() as value):
            return [annotation, value]
    raise Foreign(ast.unparse(node).splitlines()[0])


def _bound(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.FunctionDef):
        return {node.name}
    targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", node)]
    return {each.id for x in targets for each in ast.walk(x) if isinstance(each, ast.Name)}


def _last_name(node: ast.expr) -> str:
    return ast.unparse(node).rpartition(".")[2]


def _require_known(names: Any, known: set[str]) -> None:
    if unknown := sorted(set(names) - known):
        raise Foreign(unknown[0])
