"""Child processes that end when their parent does, however it ends, and need no code of their own for that.

All the children of a process share one process group, apart from the terminal's, so Ctrl-C reaches only the
parent. A small shell in that group waits on a pipe from the parent. The pipe closes when the parent ends,
even by SIGKILL, and the shell then ends the group.
"""

import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

GRACE_S = 5  # How long a child whose parent has gone has between SIGTERM and SIGKILL.
_WATCHDOG = f'trap "" TERM HUP; read -r _; kill -TERM 0; sleep {GRACE_S}; kill -KILL 0'


def start(command: Sequence[object], **options: Any) -> subprocess.Popen[Any]:
    """Start a child, with the `options` of `subprocess.Popen`. By default its input is empty."""
    options.setdefault("stdin", subprocess.DEVNULL)  # Reading the terminal would suspend the whole group.
    return subprocess.Popen([str(word) for word in command], process_group=_watchdog().pid, **options)


def stop(child: subprocess.Popen[Any], grace_s: float = 10) -> int:
    """Ask a child to end, and kill it after `grace_s`. Closes its pipes, and returns its exit status."""
    child.terminate()
    with suppress(subprocess.TimeoutExpired):
        child.wait(grace_s)
    child.kill()
    with suppress(BrokenPipeError), child:  # Leaving this block closes the pipes.
        pass
    return child.wait()


def python_module(name: str, *arguments: object) -> list[object]:
    """The command that runs a module in this Python. -P keeps the working folder off the import path."""
    return [sys.executable, "-P", "-m", name, *arguments]


@cache
def _watchdog() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG],
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    )
