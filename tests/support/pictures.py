"""Made-up images, which any working learner tells apart, and a recipe that learns them in a moment."""

from dataclasses import replace
from functools import partial

import torch

from cila_bench.methods.cila_paper import Probe
from cila_bench.methods.variants import Variant
from cila_bench.paper import catalogue, encoders, recipes, streams
from cila_bench.paper.datasets import Dataset
from cila_bench.paper.views import ImageViews
from cila_train.examples import Examples

BUFFER = 24


def pictures(classes=6, each=20, side=8, colours=1, seed=0):
    """Each class is a pattern of 4x4 blocks, under noise."""
    patterns = torch.rand(classes, colours, 4, 4, generator=torch.Generator().manual_seed(99)).round()
    patterns = torch.nn.functional.interpolate(patterns, side)
    numbers = torch.arange(classes).repeat(each)
    noise = torch.rand(len(numbers), colours, side, side, generator=torch.Generator().manual_seed(seed))
    return Examples((200 * patterns[numbers] + 55 * noise).byte(), numbers, torch.zeros_like(numbers))


STREAM = streams.by_class(Dataset(pictures(), pictures(seed=1)), 3)
_TRAINING = recipes.Training(
    ImageViews(0.9), Variant(steps=25, batch=12, learning_rate=0.02, prototype_views=40, carry_views=200)
)
RECIPE = replace(
    recipes.QUICK["split-mnist"],
    encoder=partial(encoders.narrow, (1, 4, 16), 4, (2, 1)),
    ours=_TRAINING,
    paper=_TRAINING,
    classifiers=_TRAINING,
    probe=Probe(views=200, steps=30),
)


def prepared(name, stream=STREAM, recipe=RECIPE, seed=0, device="cpu"):
    """A new method, its setup and its stream."""
    return catalogue.prepare(name, recipe, stream, BUFFER, seed, device)


def trained(name, tasks=1):
    method = prepared(name)[0]
    for task in STREAM.tasks[:tasks]:
        method.learn(task)
    return method
