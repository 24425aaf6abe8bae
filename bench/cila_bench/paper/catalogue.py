"""The methods by name, and how each is built from a recipe."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch

from cila_bench.methods import Method, Setup
from cila_bench.methods.a_gem import AveragedGem
from cila_bench.methods.cila import Cila
from cila_bench.methods.cila_paper import PaperCila
from cila_bench.methods.der import DarkReplay
from cila_bench.methods.er import ExperienceReplay
from cila_bench.methods.ewc import ElasticWeights
from cila_bench.methods.fdr import FunctionDistance
from cila_bench.methods.fine_tuning import FineTuning
from cila_bench.methods.gem import Gem
from cila_bench.methods.gss import GradientSelection
from cila_bench.methods.hal import HindsightAnchors
from cila_bench.methods.icarl import Icarl
from cila_bench.methods.joint import Joint
from cila_bench.methods.variants import WeightRule
from cila_bench.paper.recipes import Recipe, Training
from cila_bench.paper.streams import Stream
from cila_bench.paper.theory.threshold import ThresholdCila

Entry = tuple[Callable[[Setup], Method], Training]


def methods(recipe: Recipe, buffer: int = 200) -> dict[str, Entry]:
    def published(rule: WeightRule, kind: type[PaperCila] = PaperCila) -> Entry:
        settings = replace(recipe.paper.settings, weight_rule=rule)
        return partial(kind, probe=recipe.probe), replace(recipe.paper, settings=settings)

    def trained(name: str) -> Training:
        return replace(recipe.classifiers, settings=tuned(name).applied(recipe.classifiers.settings))

    tuned = partial(recipe.tuning.of, buffer=buffer)
    classifiers: dict[str, Callable[[Setup], Method]] = {
        "der++": partial(DarkReplay, logit_weight=tuned("der++").alpha, label_weight=tuned("der++").beta),
        "der": partial(DarkReplay, logit_weight=tuned("der").alpha, label_weight=0.0),
        "er": ExperienceReplay,
        "gem": Gem,
        "a-gem": AveragedGem,
        "icarl": Icarl,
        "fdr": FunctionDistance,
        "gss": GradientSelection,
        "hal": partial(HindsightAnchors, anchor_weight=tuned("hal").alpha),
        "ewc": ElasticWeights,
        "fine-tuning": FineTuning,
        "joint": Joint,
    }
    return {
        "cila": (Cila, recipe.ours),
        "cila-paper": published("max"),
        "co2l": published("fixed"),  # CILA differs from Co2L (Cha et al., 2021) in nothing but its weight.
        "cila-pure": published("pure"),
        "cila-min": published("min"),
        "cila-threshold": published("fixed", ThresholdCila),
    } | {name: (kind, trained(name)) for name, kind in classifiers.items()}


def prepare(
    name: str, recipe: Recipe, stream: Stream, buffer: int, seed: int, device: str = "cpu"
) -> tuple[Method, Setup, Stream]:
    """A new method, with its setup and the stream as it is to see it."""
    kind, training = methods(recipe, buffer)[name]
    settings = replace(training.settings, seed=seed, replay_windows=buffer)
    if kind is Joint:  # Once on everything, for as many steps as the others take in all.
        settings, stream = replace(settings, steps=settings.steps * len(stream.tasks)), stream.merged()
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        encoder = (training.encoder or recipe.encoder)().to(device)
    setup = Setup(encoder, training.views, settings, stream.classes, stream.domains)
    return kind(setup), setup, stream
