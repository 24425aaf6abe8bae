"""Each benchmark at its two sizes: the tasks, the network, and how each family of methods trains."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

from cila_bench.methods.cila_paper import Probe
from cila_bench.methods.variants import Temperatures, Variant
from cila_bench.paper import baselines, datasets, encoders, streams
from cila_bench.paper.baselines import Tuning
from cila_bench.paper.datasets import Dataset
from cila_bench.paper.streams import Stream
from cila_bench.paper.views import BlurredViews, ImageViews, PaddedCrops, Unchanged, WarpedViews
from cila_train.encoder import Encoder
from cila_train.views import Views


@dataclass(frozen=True)
class Training:
    views: Views
    settings: Variant
    encoder: Callable[[], Encoder] | None = None  # The recipe's, with another projection head.


@dataclass(frozen=True)
class Recipe:
    dataset: Callable[[Path], Dataset]
    stream: Callable[[Dataset, int], Stream]  # From the seed.
    encoder: Callable[[], Encoder]
    ours: Training
    paper: Training  # CILA as published, its ablations, and Co2L.
    classifiers: Training
    probe: Probe
    tuning: Tuning  # Where a classifier departs from `classifiers`.

    def with_settings(self, change: Callable[[Variant], Variant]) -> Self:
        """With the settings of every family changed alike."""
        ours, paper, classifiers = (
            replace(each, settings=change(each.settings))
            for each in (self.ours, self.paper, self.classifiers)
        )
        return replace(self, ours=ours, paper=paper, classifiers=classifiers)


def _co2l(
    rate: float, epochs: tuple[int, int], temperatures: Temperatures, warm_up_steps: int | None = None
) -> Variant:
    """Co2L's released settings, which the paper follows. Its code scales SupCon by temperature / 0.07."""
    return Variant(
        epochs=epochs,
        batch=512,
        optimiser="sgd",
        learning_rate=rate,
        warm_up_steps=warm_up_steps,
        weight_decay=1e-4,
        temperatures=temperatures,
        contrast_weight=temperatures.contrast / 0.07,
    )


def _plain_sgd(rate: float, epochs: int, batch: int) -> Variant:
    """As Buzzega et al. (2020) train the baselines that the paper lists. `baselines` has the exceptions."""
    return Variant(
        epochs=(epochs, epochs),
        batch=batch,
        replay_batch=batch,
        all_outputs=True,
        optimiser="plain-sgd",
        learning_rate=rate,
        weight_decay=0.0,
    )


def _quick(
    full: Recipe,
    encoder: Callable[[], Encoder],
    views: Views,
    settings: Variant,
    probe: Probe,
    alpha: float = 0.1,
) -> Recipe:
    """Every method gets the same narrow network, views, optimiser and steps."""
    published = full.paper.settings
    paper = replace(settings, temperatures=published.temperatures, contrast_weight=published.contrast_weight)
    return replace(
        full,
        encoder=encoder,
        ours=Training(views, settings),
        paper=Training(views, replace(paper, replay_policy=published.replay_policy)),
        classifiers=Training(views, settings),
        probe=probe,
        tuning=baselines.untuned(alpha),
    )


_STRONG = ImageViews(0.2, flip=True, colour=True)
_BLURRED = BlurredViews(0.1, flip=True, colour=True)
_MILD = ImageViews(0.7, flip=True)
_DIGITS = ImageViews(0.7)
_TEN_EPOCHS = 200  # In steps, on a task of 10,000 photographs.

_OURS_ON_PHOTOS = replace(
    _co2l(0.15, (150, 50), Temperatures(0.2, 0.2, 0.01)),
    replay_share=None,
    replay_anchors=False,
    teacher_batch_statistics=True,
    instance_weight=4.0,
    embedding_weight=15.0,
    prototype_views=5000,
    carry_views=20_000,
)
_CIFAR = Recipe(
    datasets.cifar10,
    lambda dataset, _: streams.by_class(dataset, 5),
    encoders.resnet18,
    ours=Training(_STRONG, _OURS_ON_PHOTOS),
    paper=Training(_STRONG, _co2l(0.5, (500, 100), Temperatures(0.5, 0.2, 0.01), _TEN_EPOCHS)),
    classifiers=Training(PaddedCrops(), _plain_sgd(0.03, 50, 32)),
    probe=Probe(views=100_000, steps=2000),
    tuning=baselines.CIFAR,
)
_TINY = replace(
    _CIFAR,
    dataset=datasets.tiny_imagenet,
    stream=lambda dataset, _: streams.by_class(dataset, 10),
    ours=Training(_BLURRED, replace(_OURS_ON_PHOTOS, epochs=(150, 35), prototype_views=1000)),
    paper=Training(_BLURRED, _co2l(0.1, (500, 50), Temperatures(0.5, 0.1, 0.1), _TEN_EPOCHS)),
    classifiers=Training(PaddedCrops(), _plain_sgd(0.03, 100, 32)),
    probe=replace(_CIFAR.probe, learning_rate=0.1),
    tuning=baselines.TINY,
)
_OURS_ON_DIGITS = Variant(
    epochs=(4, 1.5),
    batch=128,
    against_prototypes=True,
    shared_classes=True,
    replay_share=0.25,
    learning_rate=1.5e-3,
    prototype_views=1500,
    carry_views=10_000,
)
_CO2L_ON_DIGITS = replace(_co2l(0.01, (100, 20), Temperatures(0.1, 0.2, 0.01), 0), normalised=False)
_SPLIT = Recipe(
    datasets.mnist,
    lambda dataset, _: streams.by_class(dataset, 5),
    encoders.DigitNetwork,
    ours=Training(WarpedViews(), _OURS_ON_DIGITS, partial(encoders.DigitNetwork, 128, 64)),
    paper=Training(_DIGITS, _CO2L_ON_DIGITS),
    classifiers=Training(Unchanged(), _plain_sgd(0.03, 1, 10)),
    probe=Probe(views=20_000, steps=2000),
    tuning=baselines.SPLIT,
)
_ROTATED = replace(
    _SPLIT,
    stream=streams.by_rotation,
    ours=replace(
        _SPLIT.ours, settings=replace(_OURS_ON_DIGITS, learning_rate=2.5e-3, rate_decay=0.5, by_crowding=True)
    ),
    paper=Training(_DIGITS, replace(_CO2L_ON_DIGITS, replay_policy="uniform")),
    classifiers=Training(Unchanged(), _plain_sgd(0.2, 1, 128)),
    tuning=baselines.ROTATED,
)
FULL = {"split-mnist": _SPLIT, "rotated-mnist": _ROTATED, "seq-cifar10": _CIFAR, "seq-tiny-imagenet": _TINY}

QUICK = {
    "split-mnist": _quick(
        _SPLIT,
        partial(encoders.narrow, (1, 12, 24, 48, 128), 4, (2, 1)),
        ImageViews(0.8),
        Variant(steps=60, batch=32, prototype_views=500, carry_views=1500),
        Probe(views=2000, steps=200),
    ),
    "rotated-mnist": _quick(
        replace(_ROTATED, stream=partial(streams.by_rotation, sizes=(1500, 250))),
        partial(encoders.narrow, (1, 12, 24, 32, 128), 4, (4, 1)),
        ImageViews(0.8),
        Variant(steps=40, batch=32, replay_share=0.3, prototype_views=150, carry_views=1000),
        Probe(views=1000, steps=100),
        alpha=0.3,
    ),
    "seq-cifar10": _quick(
        _CIFAR,
        partial(encoders.narrow, (3, 24, 48, 96, 128), 3, (2, 2, 1)),
        _MILD,
        Variant(steps=120, batch=32, prototype_views=1000, carry_views=2000),
        Probe(views=2000, steps=200),
    ),
    "seq-tiny-imagenet": _quick(
        _TINY,
        partial(encoders.narrow, (3, 16, 32, 64, 96, 128), 3, (2, 2, 1)),
        _MILD,
        Variant(steps=150, batch=32, prototype_views=250, carry_views=2000),
        Probe(views=4000, steps=200, learning_rate=0.1),
    ),
}
