"""Every method keeps its tensors on the right side of a GPU's boundary. The GPU is pretended."""

from dataclasses import replace

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from cila_bench.paper import duration
from cila_bench.paper.recipes import FULL
from cila_bench.paper.report import GROUPS
from cila_bench.paper.run import run
from cila_bench.paper.streams import Stream
from cila_bench.paper.views import BlurredViews, PaddedCrops, WarpedViews
from pictures import RECIPE, STREAM, pictures, prepared

CARD = torch.device("meta")


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def on_card(tensor):
    return hasattr(tensor.untyped_storage(), "on_card")


class Card(TorchFunctionMode):
    """Computes on the CPU, but marks what was sent to `CARD` and refuses the mixtures that CUDA would."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        there = any(map(on_card, inputs := tensors((args, kwargs))))
        if function == torch.Tensor.device.__get__ and there:
            return CARD
        if name in ("to", "cpu"):
            return self.move(*args, home=name == "cpu", **kwargs)
        if kwargs.get("device") == CARD:
            there, kwargs["device"] = True, "cpu"
        if name in ("__getitem__", "__setitem__"):  # Indices may stay on the CPU.
            inputs = tensors((args[0], args[2:]))
        if there and name not in ("copy_", "__set__", "_has_compatible_shallow_copy_type"):
            assert all(on_card(each) or not each.dim() for each in inputs), f"{name} mixes devices"
            assert name != "numpy" and not kwargs.get("generator"), f"{name} needs the CPU"
        result = function(*args, **kwargs)
        return self.mark(result) if there and name != "copy_" else result

    def move(self, tensor, *targets, home, **options):
        there, dtype = on_card(tensor) and not home, tensor.dtype
        for target in targets:
            if isinstance(target, torch.Tensor):
                there, dtype = on_card(target), target.dtype
            elif isinstance(target, torch.dtype):
                dtype = target
            elif target:
                there = torch.device(target) == CARD
        moved = tensor.to(dtype, copy=there != on_card(tensor) or options.get("copy", False))
        return self.mark(moved) if there else moved

    def mark(self, result):
        for tensor in tensors(result):
            tensor.untyped_storage().on_card = True
        return result


def test_the_pretence_can_fail():
    with Card(), pytest.raises(AssertionError, match="mixes devices"):
        torch.ones(2).to(CARD) + torch.ones(2)


@pytest.mark.parametrize(
    "name", [name for name in GROUPS["all"] if name not in ("co2l", "cila-pure", "cila-min")]
)
def test_a_method_learns_saves_and_resumes_on_a_card(name, tmp_path):
    settings = replace(RECIPE.ours.settings, steps=3, instance_weight=1.0, embedding_weight=1.0)
    training = replace(RECIPE.ours, settings=settings)
    recipe = replace(RECIPE, ours=training, paper=training, classifiers=training)
    stream = replace(STREAM, tasks=STREAM.tasks[:2], tests=STREAM.tests[:2])
    with Card():
        method, setup, stream = prepared(name, stream, recipe, device="meta")
        assert len(run(method, setup, stream, tmp_path / "run").accuracy) == len(stream.tasks)
        again = prepared(name, stream, recipe, device="meta")[0]
        again.restore({key: tensor.cpu() for key, tensor in method.tensors().items()})
        assert again.scores(STREAM.tests[0].inputs.to(CARD)).device.type == "cpu"
        again.learn(type(STREAM.tasks[2])(*(part.to(CARD) for part in vars(STREAM.tasks[2]).values())))


@pytest.mark.parametrize("name", ["cila", "der++"])
def test_a_full_recipe_is_timed_on_a_card(name, monkeypatch):
    monkeypatch.setattr(duration, "TIMED_SECONDS", 0)
    digits = pictures(2, 2, 28)
    with Card():
        assert (
            duration.task_seconds(name, FULL["rotated-mnist"], Stream([digits], [digits], 2, 2), 4, "meta")[0]
            > 0
        )


@pytest.mark.parametrize("views", [BlurredViews(0.1, flip=True, colour=True), PaddedCrops(), WarpedViews()])
def test_views_are_made_on_the_card(views):
    with Card():
        assert views(torch.ones(2, 3, 8, 8).to(CARD), torch.Generator()).device == CARD
