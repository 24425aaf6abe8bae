"""Elastic weight consolidation (Kirkpatrick et al., 2017), in its online form."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector


def importance(network: nn.Module, losses: Iterable[Tensor]) -> Tensor:
    """For each parameter, the mean square of the losses' gradients: a diagonal Fisher information."""
    parameters = list(network.parameters())
    gradients = (torch.autograd.grad(loss, parameters, materialize_grads=True) for loss in losses)
    return torch.stack([torch.cat([part.flatten() for part in each]).square() for each in gradients]).mean(0)


def elastic_penalty(network: nn.Module, anchor: nn.Module, importance: Tensor) -> Tensor:
    """How far `network` has moved from `anchor`, where it matters."""
    moved = parameters_to_vector(network.parameters()) - parameters_to_vector(anchor.parameters()).detach()
    return (importance * moved.square()).sum()
