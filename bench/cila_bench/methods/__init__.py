"""Continual learners to compare, one a file. Each works on any `Encoder`, of images or of sensor windows."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from cila_bench.methods.variants import Variant
from cila_train.encoder import Encoder
from cila_train.examples import Examples
from cila_train.views import Views


@dataclass(frozen=True)
class Setup:
    """What a method is built from. The method trains `encoder`, so each needs one of its own."""

    encoder: Encoder
    views: Views
    settings: Variant
    classes: int  # In the whole stream.
    domains: bool = False  # Whether each increment shows the same classes in a new domain.


class Method(Protocol):
    def learn(self, new: Examples) -> None:
        """One labelled increment."""

    def scores(self, inputs: Tensor) -> Tensor:
        """Shaped (count, classes), on the CPU: highest for the likeliest, -inf for a class yet to come."""

    def tensors(self) -> dict[str, Tensor]:
        """All that it has learned and remembers. The names of its buffer's parts start with `replay.`."""

    def restore(self, saved: dict[str, Tensor]) -> None:
        """Carry on from the `tensors` of a method that was built the same way."""


def stored_bytes(method: Method, prefix: str = "") -> int:
    """What `method` keeps between increments; with the prefix `replay.`, its buffer alone."""
    return sum(tensor.nbytes for name, tensor in method.tensors().items() if name.startswith(prefix))
