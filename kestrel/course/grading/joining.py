"""Move this process into a running bubblewrap sandbox, as `nsenter` does, but without an exec.

An exec would have to import PyTorch and numba again, which takes longer than marking a notebook.
"""

import ctypes
import os
from pathlib import Path

# From Linux's sched.h, prctl.h and capability.h.
NAMESPACES = 0x00020000 | 0x04000000 | 0x08000000 | 0x10000000 | 0x20000000 | 0x40000000
PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS = 24, 38
CAPABILITY_VERSION_3 = 0x20080522
PIDFD_OPEN = 434  # a system call, which conda's Python leaves out of `os`


def join(pid: int) -> None:
    """Take its mounts, host name, IPC, users and network. A child forked later has its pids."""
    last_capability = int(Path("/proc/sys/kernel/cap_last_cap").read_bytes())
    _call("setns", handle := _call("syscall", PIDFD_OPEN, pid, 0), NAMESPACES)
    os.close(handle)
    # Joining a user namespace gives every capability in it, such as that to undo its mounts.
    for capability in range(last_capability + 1):
        _call("prctl", PR_CAPBSET_DROP, capability, 0, 0, 0)
    _call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _call("capset", (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)())


def _call(name: str, *arguments: object) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    if (result := getattr(ctypes.CDLL(None, use_errno=True), name)(*words)) < 0:
        raise OSError(f"{name} failed: {os.strerror(ctypes.get_errno())}")
    return int(result)
