"""Whether a window holds a whole take in its middle, whatever its class.

It knows no classes, so it also spots a gesture or word that only one device has been taught.
"""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

PENALTY = 0.01  # On the squared weights of standardised features.
PROFILE_TRUST = 10.0
NEWTON_STEPS = 8


class Presence(nn.Module):
    """From features to the log odds of an event, shaped (count,)."""

    presence_weights: Tensor  # (features,)
    presence_bias: Tensor

    def __init__(self, weights: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.register_buffer("presence_weights", weights.float())
        self.register_buffer("presence_bias", bias.float())

    @classmethod
    def fitted(cls, events: Tensor, others: Tensor, profile: slice) -> Self:
        """Logistic regression between the features of `events` and those of `others`.

        The features in `profile` tell nothing of a class, so they are trusted far more than the rest.
        """
        features = torch.cat([events, others]).double()
        deviation, mean = torch.std_mean(features, 0)
        scale = 1 / (deviation + 1e-3 * mean.abs() + 1e-12)  # A feature that never varied is left out.
        scale[profile] *= PROFILE_TRUST
        inputs = pad((features - mean) * scale, (0, 1), value=PROFILE_TRUST).float()
        is_event, weights = (torch.arange(len(inputs)) < len(events)).float(), torch.zeros(inputs.shape[1])
        penalty = PENALTY * len(inputs) * torch.eye(len(weights))
        for _ in range(NEWTON_STEPS):
            chances = (inputs @ weights).sigmoid()
            curvature = inputs.T * (chances * (1 - chances)) @ inputs + penalty
            weights -= torch.linalg.solve(curvature, inputs.T @ (chances - is_event) + penalty @ weights)
        return cls(weights[:-1] * scale, PROFILE_TRUST * weights[-1] - (weights[:-1] * scale) @ mean)

    def forward(self, features: Tensor) -> Tensor:
        return (features * self.presence_weights).sum(1) + self.presence_bias
