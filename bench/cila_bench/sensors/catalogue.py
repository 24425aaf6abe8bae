"""Every method that can be asked for by name."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from cila.errors import InputError
from cila_bench.methods.cila_paper import PaperCila
from cila_bench.methods.der import DarkReplay
from cila_bench.methods.er import ExperienceReplay
from cila_bench.methods.fine_tuning import FineTuning
from cila_bench.methods.joint import Joint
from cila_bench.methods.variants import Variant
from cila_bench.sensors.contestant import Contestant, Product
from cila_bench.sensors.lda import StreamingLda
from cila_bench.sensors.minirocket import MiniRocket
from cila_bench.sensors.peer import Peer
from cila_bench.sensors.streams import Stream
from cila_bench.sensors.tscil_er import TscilReplay

Build = Callable[[Stream, Variant], Contestant]

DEFAULT, TSCIL, MINIROCKET = "default", "tscil-er", "minirocket"
# These get the whole stream as one increment, and all of its steps.
AT_ONCE = "all-at-once", "joint", MINIROCKET


def _with(**changes: Any) -> Build:
    return lambda stream, settings: Product(stream, replace(settings, **changes))


GROUPS: dict[str, dict[str, Build]] = {
    "ablations": {
        DEFAULT: Product,
        "untrained": _with(steps=0, first_steps=0),
        "frozen": _with(frozen_encoder=True),
        "fixed-weight": _with(weight_rule="fixed"),
        "all-at-once": Product,
    },
    "peers": {
        "fine-tuning": partial(Peer, FineTuning),
        "er": partial(Peer, ExperienceReplay),
        "der++": partial(Peer, DarkReplay),
        "cila-paper": partial(Peer, PaperCila),
        "lda": StreamingLda,
        "joint": partial(Peer, Joint),
    },
    "budgets": {
        "prototypes-only": _with(replay_windows=0),
        "full-replay": _with(replay_windows=Variant().replay_windows),
    },
    "families": {
        "uniform-replay": _with(replay_policy="uniform"),
        "device-balanced": _with(replay_policy="device-balanced"),
        "hard-negative": _with(replay_policy="hard-negative"),
        "no-distillation": _with(relation_weight=0.0, weight_rule="fixed", embedding_weight=0.0),
        "embedding": _with(relation_weight=0.0, weight_rule="fixed", embedding_weight=15.0),
        "ewc": _with(relation_weight=0.0, weight_rule="fixed", embedding_weight=0.0, ewc_weight=100.0),
    },
}
METHODS = {name: build for group in GROUPS.values() for name, build in group.items()} | {TSCIL: TscilReplay}
OPTIONAL: dict[str, Build] = {MINIROCKET: MiniRocket}  # Each needs a further library, so no group has it.


def chosen(names: Sequence[str]) -> list[str]:
    """The methods that these names of methods and groups stand for, each once."""
    groups = GROUPS | {"all": METHODS}
    if strange := [name for name in names if name not in groups | METHODS | OPTIONAL]:
        raise InputError(
            f"There is no method or group {strange[0]}; "
            f"choose from {', '.join([*METHODS, *OPTIONAL, *groups])}."
        )
    return list(dict.fromkeys(each for name in names for each in groups.get(name, [name])))
