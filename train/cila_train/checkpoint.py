"""A learner as named tensors, and back."""

from dataclasses import astuple

import torch
from torch import Tensor

from cila_train.examples import Examples
from cila_train.learner import Learner
from cila_train.objective import Losses
from cila_train.prototypes import Prototypes
from cila_train.replay import Replay

_LEVELS = 65535


def tensors(learner: Learner) -> dict[str, Tensor]:
    """All that `learner` has learned and remembers."""
    found = {f"encoder.{name}": tensor for name, tensor in learner.encoder.state_dict().items()}
    found |= {
        "generator": learner.generator.get_state(),
        "increments": torch.tensor(learner.increments),
        "past_losses": torch.tensor(astuple(learner.past_losses), dtype=torch.float64),
    }
    for prefix, prototypes in ("", learner.prototypes), ("borrowed.", learner.remote):
        found |= prototype_tensors(prototypes, prefix) if prototypes else {}
    if learner.replay and len(kept := learner.replay.examples):
        found |= _packed(kept.inputs) if kept.inputs.is_floating_point() else {"replay.levels": kept.inputs}
        found |= {
            "replay.classes": kept.classes,
            "replay.sources": kept.sources,
            "replay.lots": learner.replay.keys,
        }
    if learner.templates:
        found |= {
            "templates.frames": learner.templates.inputs,
            "templates.classes": learner.templates.classes,
        }
    return {name: tensor.cpu().contiguous() for name, tensor in found.items()}


def restore(learner: Learner, saved: dict[str, Tensor]) -> None:
    """Give a new `learner` what `tensors` took from one like it."""
    learner.encoder.load_state_dict({name: saved[f"encoder.{name}"] for name in learner.encoder.state_dict()})
    device = next(learner.encoder.parameters()).device
    learner.generator.set_state(saved["generator"])
    learner.increments = int(saved["increments"])
    learner.past_losses = Losses(*saved["past_losses"].tolist())
    learner.prototypes = restored_prototypes(saved) if "means" in saved else None
    learner.remote = restored_prototypes(saved, "borrowed.") if "borrowed.means" in saved else None
    if (classes := saved.get("templates.classes")) is not None:
        learner.templates = Examples(saved["templates.frames"], classes, torch.zeros_like(classes))
    if "replay.levels" in saved:
        inputs = saved["replay.levels"]
        if "replay.step" in saved:
            inputs = saved["replay.low"] + saved["replay.step"] * inputs.float()
        parts = inputs, saved["replay.classes"], saved["replay.sources"]
        learner.replay = Replay(Examples(*(part.to(device) for part in parts)), saved["replay.lots"])


def prototype_tensors(prototypes: Prototypes, prefix: str = "") -> dict[str, Tensor]:
    """The covariance is kept as its upper triangle."""
    upper = prototypes.covariance[torch.ones_like(prototypes.covariance, dtype=torch.bool).triu()]
    found = {"means": prototypes.means, "counts": prototypes.counts, "covariance": upper.float()}
    return {prefix + name: tensor for name, tensor in found.items()}


def restored_prototypes(saved: dict[str, Tensor], prefix: str = "") -> Prototypes:
    means, counts, upper = (saved[prefix + name].double() for name in ("means", "counts", "covariance"))
    covariance = means.new_zeros(2 * means.shape[1:])
    covariance[torch.ones_like(covariance, dtype=torch.bool).triu()] = upper
    return Prototypes(means, counts, covariance + covariance.triu(1).T)


def _packed(inputs: Tensor) -> dict[str, Tensor]:
    """Sixteen bits over each row's own range keep a faint vibration on top of gravity; float16 would not."""
    low, high = inputs.float().aminmax(dim=-1, keepdim=True)
    step = (high - low) / _LEVELS
    levels = ((inputs - low) / step).nan_to_num(0).round().clamp(max=_LEVELS).to(torch.uint16)
    return {"replay.levels": levels, "replay.low": low, "replay.step": step}
