"""Child processes, any of which may end while a test looks at it."""

from contextlib import suppress

import psutil


def children_where(condition, parent=None, recursive=False):
    """The children of `parent`, or of this process, that meet `condition` and have not ended."""
    found = []
    for child in (parent or psutil.Process()).children(recursive):
        with suppress(psutil.NoSuchProcess):  # A zombie raises that too.
            if condition(child) and not is_gone(child):
                found.append(child)
    return found


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
