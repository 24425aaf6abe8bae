"""The baselines' settings, as Buzzega et al. (2020) tuned them for each benchmark, method and buffer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from cila_bench.methods.variants import Variant


@dataclass(frozen=True)
class Tuned:
    """What differs from method to method. With no values it leaves a recipe's settings as they are."""

    learning_rate: float | None = None
    alpha: float = 0.1  # DER's α, or HAL's λ.
    beta: float = 0.5  # DER++'s β.
    batch: int | None = None
    replay_batch: int | None = None
    weight_decay: float | None = None

    def applied(self, settings: Variant) -> Variant:
        given = {name: value for name, value in vars(self).items() if value is not None}
        return replace(settings, **{name: value for name, value in given.items() if hasattr(settings, name)})


@dataclass(frozen=True)
class Tuning:
    """By method: at buffer 200, and where buffer 500 differs. Other buffers take the nearer of the two."""

    at_200: Mapping[str, Tuned]
    at_500: Mapping[str, Tuned]

    def of(self, method: str, buffer: int) -> Tuned:
        return {**self.at_200, **(self.at_500 if buffer > 350 else {})}.get(method, Tuned())


CIFAR = Tuning(
    {
        "fine-tuning": Tuned(0.1),
        "er": Tuned(0.1),
        "icarl": Tuned(0.1, weight_decay=1e-5),
        "hal": Tuned(alpha=0.2),
        "der": Tuned(alpha=0.3),
        "der++": Tuned(alpha=0.1, beta=0.5),
    },
    {"hal": Tuned(alpha=0.1), "der++": Tuned(alpha=0.2, beta=0.5)},
)
TINY = Tuning(
    {
        "er": Tuned(0.1),
        "a-gem": Tuned(0.01),
        "icarl": Tuned(weight_decay=1e-5),
        "der": Tuned(alpha=0.1),
        "der++": Tuned(alpha=0.1, beta=1.0),
    },
    {"er": Tuned(0.03), "der++": Tuned(alpha=0.2, beta=0.5)},
)
ROTATED = Tuning(
    {
        "ewc": Tuned(0.1),
        "gem": Tuned(0.01),
        "a-gem": Tuned(0.1),
        "hal": Tuned(0.1, alpha=0.2),
        "der": Tuned(alpha=1.0),
        "der++": Tuned(0.1, alpha=1.0, beta=0.5),
    },
    {
        "a-gem": Tuned(0.3),
        "hal": Tuned(0.1, alpha=0.1),
        "der": Tuned(alpha=0.5),
        "der++": Tuned(alpha=0.5, beta=1.0),
    },
)
SPLIT = Tuning(
    {
        "er": Tuned(0.01),
        "gem": Tuned(0.01),
        "a-gem": Tuned(0.1, replay_batch=128),
        "icarl": Tuned(0.1),
        "fdr": Tuned(batch=128, replay_batch=128),
        "gss": Tuned(0.1, batch=128),
        "hal": Tuned(0.1, batch=128, replay_batch=128),
        "der": Tuned(alpha=0.2),
        "der++": Tuned(alpha=0.2, beta=1.0, replay_batch=128),
    },
    {
        "er": Tuned(0.1),
        "gem": Tuned(0.03),
        "fdr": Tuned(0.1, batch=128, replay_batch=128),
        "der": Tuned(alpha=1.0, replay_batch=128),
        "der++": Tuned(alpha=1.0, beta=0.5),
    },
)


def untuned(alpha: float) -> Tuning:
    """For quick runs, in which every method has the same optimiser and batches."""
    return Tuning(dict.fromkeys(["der", "der++"], Tuned(alpha=alpha)), {})
