"""`cila` commands that cannot outlive the demo, however it ends."""

import os
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from cila import processes
from cila.errors import CilaError

# It must outlive the demo, so it is no ordinary child. Its input closes when the demo ends, even by SIGKILL.
_CLEANER = f'read -r _; sleep {processes.GRACE_S + 1}; rm -rf "$0"'


class Processes(ExitStack):
    """The demo's processes and their scratch `folder`, which is removed when they have ended."""

    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="cila-demo-")))
        cleaner = subprocess.Popen(
            ["sh", "-c", _CLEANER, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self.callback(processes.stop, cleaner)
        self._running: dict[str, subprocess.Popen[str]] = {}

    def start(self, name: str, *words: object) -> subprocess.Popen[str]:
        with self._log(name).open("w") as log:
            self._running[name] = processes.start(
                processes.python_module("cila_cli", *words),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                # A second training thread would compete with the watches, and slow the demo.
                env={"OMP_NUM_THREADS": "1"} | os.environ,
            )
        self.callback(processes.stop, self._running[name])
        return self._running[name]

    def check(self) -> None:
        for name, process in self._running.items():
            if process.poll() is not None:
                said = self._log(name).read_text().strip().rpartition("\n")[2]
                raise CilaError(f"The demo's {name} ended with status {process.returncode}. {said}".strip())

    def _log(self, name: str) -> Path:
        return self.folder / f"{name}.log"
