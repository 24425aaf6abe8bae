"""A word of explanation for a process that dies of an illegal instruction, as torch has on a Raspberry Pi.

Python cannot handle that signal, since the instruction would only run again. But `faulthandler` reports it
from C, and a small shell that outlives the process reads the report and explains it.
"""

import faulthandler
import subprocess
from functools import cache
from typing import TextIO

ILLEGAL_INSTRUCTION = (
    "torch, or another library, used an instruction that this processor lacks (illegal instruction). "
    "Install a build of it for this processor, or train on another machine."
)
# The report goes on to standard error, since it shows which library it was, and may be of another crash.
_EXPLAINER = """
read -r first || exit
echo "$first" >&2; head -n 6 >&2
case "$first" in *"Illegal instruction") echo "$0";; esac
"""


def explain(output: TextIO, prefix: str = "") -> None:
    """Have the explanation written to `output`. A debugger or test runner keeps its own `faulthandler`."""
    if not faulthandler.is_enabled():
        report = _explainer(output, prefix + ILLEGAL_INSTRUCTION).stdin
        assert report
        faulthandler.enable(report, all_threads=False)


@cache  # So that it stays open for as long as this process runs.
def _explainer(output: TextIO, sentence: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["/bin/sh", "-c", _EXPLAINER, sentence], cwd="/", stdin=subprocess.PIPE, stdout=output
    )
