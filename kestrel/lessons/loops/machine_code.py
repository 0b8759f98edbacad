"""Find a compiled function's busiest loop in its assembly, on x86 or ARM (day 9)."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numba

from kestrel.kernels.cpu.target import PATH

# The floats in one vector register, and the number of such registers. The last is ARM's.
LANES, REGISTERS = {"avx512": (16, 32), "avx2": (8, 16)}.get(PATH.partition("-")[0], (4, 32))

ARITHMETIC = re.compile(r"v?(?:add|mul|fn?madd\d+)[ps]s\b|f(?:add|mul|madd|mla)\b")
IN_MEMORY = re.compile(r"^(?!lea).*(?:\(%|\[(?:x|sp))")
ONE_AT_A_TIME = re.compile(r"^\w+ss\b|^\w+\s+s\d")
ON_THE_STACK = re.compile(r"\(%rsp\)|-\d+\(%rbp\)|\[(?:sp|x29)\b")
COMPARES_FLOATS = re.compile(r"v?u?comiss|v?cmp\w+[ps]s\b|fcm")
A_VECTOR_REGISTER = re.compile(r"%[xyz]mm|\b[qv]\d")


@dataclass(frozen=True)
class Loop:
    """The instructions of one iteration of a compiled loop."""

    instructions: tuple[str, ...]

    @property
    def arithmetic(self) -> list[str]:
        """Its float32 additions and multiplications."""
        return [line for line in self.instructions if ARITHMETIC.match(line)]

    @property
    def lanes(self) -> int:
        """The most numbers that one of those works on."""
        return max(map(_lanes, self.arithmetic), default=0)

    @property
    def products(self) -> int:
        """How many pairs of numbers one iteration multiplies."""
        return sum(_lanes(line) for line in self.arithmetic if not re.match("[vf]?add", line))

    @property
    def accesses(self) -> int:
        """Instructions that read or write memory."""
        return sum(bool(IN_MEMORY.match(line)) for line in self.instructions)

    @property
    def spills(self) -> int:
        """Instructions that move a vector to or from the stack, for want of a register."""
        return sum(
            bool(ON_THE_STACK.search(line) and A_VECTOR_REGISTER.search(line))
            for line in self.instructions
        )

    def listing(self, most: int = 16) -> str:
        """At most `most` instructions: a longer loop loses its middle."""
        lines = list(self.instructions)
        if (hidden := len(lines) - most) > 0:
            lines[most // 2 : most // 2 + hidden] = [f"... and {hidden} more ..."]
        return "\n".join(lines)


def assembly_of(function: Any, *arguments: Any) -> str:
    """What a numba function compiles to, for arguments of these types."""
    function, signature = _compiled(function, arguments)
    return function.inspect_asm(signature)


def llvm_of(function: Any, *arguments: Any) -> str:
    """The same, one step earlier: in LLVM's own language, which is alike on every CPU."""
    function, signature = _compiled(function, arguments)
    return function.inspect_llvm(signature)


def adds_in_vectors(function: Any, *arguments: Any) -> bool:
    """Additions that `fastmath` made do not count: they carry its flags."""
    return bool(re.search(r"fadd <\d+ x float>|@llvm\.fma\.v", llvm_of(function, *arguments)))


def _compiled(function: Any, arguments: tuple[Any, ...]) -> tuple[Any, tuple[Any, ...]]:
    if function.stats.cache_path:  # code that came from numba's cache has lost its assembly
        function = numba.jit(**function.targetoptions)(function.py_func)
    signature = tuple(map(numba.typeof, arguments))
    function.compile(signature)
    return function, signature


def hot_loop(function: Any, *arguments: Any) -> Loop:
    """The innermost loop that does the most arithmetic. One with a branch inside is not seen."""
    return busiest(assembly_of(function, *arguments))


def uses_vectors(function: Any, *arguments: Any) -> bool:
    lines = assembly_of(function, *arguments).splitlines()
    return Loop(tuple(line.strip() for line in lines)).lanes > 1


def first_comparison(function: Any, *arguments: Any) -> str:
    """A listing of a function's first comparison of floats, and the two instructions after it."""
    lines = _lines(assembly_of(function, *arguments))
    instructions = [line for line in lines if not line.endswith(":")]
    for at, instruction in enumerate(instructions):
        if COMPARES_FLOATS.match(instruction):
            return "\n".join(instructions[at : at + 3])
    raise ValueError("Found no comparison of float32 numbers.")


def busiest(assembly: str) -> Loop:
    """The innermost loop that does the most float32 arithmetic in an iteration."""
    loops = [loop for loop in _innermost_loops(assembly) if loop.arithmetic]
    if not loops:
        raise ValueError("Found no loop that does float32 arithmetic and has no branch inside.")
    return max(loops, key=lambda loop: sum(map(_lanes, loop.arithmetic)))


def _innermost_loops(assembly: str) -> Iterator[Loop]:
    """A loop runs from a label to a jump back to that label, with no other label between."""
    label, body = "", list[str]()
    for line in _lines(assembly):
        if line.endswith(":"):
            label, body = line[:-1], []
        else:
            body.append(line)
            if label and line.split()[-1] == label:
                yield Loop(tuple(body))


def _lines(assembly: str) -> Iterator[str]:
    """Its labels and instructions, without comments or directives."""
    for line in assembly.splitlines():
        words = re.sub(r"\s(?:#\s|//|;).*", "", line).split(maxsplit=1)
        if len(words) == 1 and words[0].endswith(":"):
            yield words[0]
        elif words and not words[0].startswith("."):
            yield f"{words[0]:<13} {''.join(words[1:])}".rstrip()


def _lanes(instruction: str) -> int:
    if ONE_AT_A_TIME.match(instruction):
        return 1
    return 16 if "%zmm" in instruction else 8 if "%ymm" in instruction else 4
