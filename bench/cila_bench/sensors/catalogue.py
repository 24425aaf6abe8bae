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
from cila_bench.sensors.peer import Peer
from cila_bench.sensors.streams import Stream
from cila_bench.sensors.tscil_er import TscilReplay

Build = Callable[[Stream, Variant], Contestant]

DEFAULT, TSCIL = "default", "tscil-er"
AT_ONCE = "all-at-once", "joint"  # These get the whole stream as one increment, and all of its steps.


def _with(**changes: Any) -> Build:
    return lambda stream, settings: Product(stream, replace(settings, **changes))


def _frozen(stream: Stream, settings: Variant) -> Contestant:
    return Product(stream, replace(settings, first_steps=settings.steps_for(0, first=True), steps=0))


GROUPS: dict[str, dict[str, Build]] = {
    "ablations": {
        DEFAULT: Product,
        "untrained": _with(steps=0, first_steps=0),
        "frozen": _frozen,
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


def chosen(names: Sequence[str]) -> list[str]:
    """The methods that these names of methods and groups stand for, each once."""
    groups = GROUPS | {"all": METHODS}
    if strange := [name for name in names if name not in groups and name not in METHODS]:
        raise InputError(
            f"There is no method or group {strange[0]}; choose from {', '.join([*METHODS, *groups])}."
        )
    return list(dict.fromkeys(each for name in names for each in groups.get(name, [name])))
