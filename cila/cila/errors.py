"""Failures that a user can act on. Each message is one line: the cause, then the way out."""


class CilaError(Exception):
    """Something is wrong outside the program; commands print it and exit with 1."""


class InputError(CilaError):
    """A recording, option or message cannot be used as it is."""


class StateError(CilaError):
    """A stored state, snapshot, head or store cannot be used as it is."""


class ImplausibleValues(InputError):
    """Recordings of the classes in `labels` cannot be what they are said to be."""

    def __init__(self, message: str, labels: tuple[str, ...]) -> None:
        super().__init__(message)
        self.labels = labels
