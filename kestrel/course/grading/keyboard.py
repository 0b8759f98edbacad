"""Nobody is there to answer `input()`. The statement that asks fails, and its cell goes on."""

import dis
from collections.abc import Callable
from types import CodeType
from typing import Any

from ipykernel.ipkernel import IPythonKernel
from ipykernel.zmqshell import ZMQInteractiveShell
from IPython.core.error import StdinNotImplementedError
from traitlets import Type

NO_INPUT = "It asks for input, and nobody is there to type."


class Shell(ZMQInteractiveShell):
    tell_lost: Callable[[str], object]  # of each name that a failed statement would have bound
    asked_in: Any = None  # the last cell that asked, as its result

    async def run_code(self, code_obj: CodeType, result: Any = None, **options: Any) -> Any:
        """Run one statement. After a call of `input`, those that fail may lack what it gives."""
        failed = await super().run_code(code_obj, result, **options)
        if failed and result and isinstance(result.error_in_exec, StdinNotImplementedError):
            self.asked_in = result
        if not failed or result is None or self.asked_in is not result:
            return failed
        for step in dis.get_instructions(code_obj):
            if step.opname in ("STORE_NAME", "STORE_GLOBAL"):
                self.tell_lost(step.argval)
        result.error_in_exec = None
        return False


class KernelWithoutKeyboard(IPythonKernel):
    shell_class = Type(Shell)
