"""Prototypes of takes themselves, which a learner that may keep no raw window replays in their place.

A template is the mean of several alike takes of one class, so it is the recording of no one take.
"""

import torch

from cila_train.encoder import SensorEncoder
from cila_train.examples import Examples
from cila_train.replay import rank_in_group

TAKES_AVERAGED = 5
CLASS_TEMPLATES = 24


def with_templates(
    kept: Examples | None, new: Examples, encoder: SensorEncoder, generator: torch.Generator
) -> Examples:
    """`kept`, and templates of the frames in `new`. A class with too few takes gets none."""
    found = kept or new[:0]
    for number in new.classes.unique().tolist():
        own = new[new.classes == number]
        own = own[torch.randperm(len(own), generator=generator)]
        traces = encoder.frontend.trace(own.inputs).flatten(1)
        unused = torch.arange(len(own))
        for _ in range(min(CLASS_TEMPLATES, len(own) // TAKES_AVERAGED)):
            order = unused[(traces[unused] - traces[unused[0]]).square().sum(1).argsort()]
            alike, unused = own[order[:TAKES_AVERAGED]], order[TAKES_AVERAGED:].sort().values
            template = encoder.frontend.framing.averaged(alike.inputs)[None]
            found += Examples(template, alike.classes[:1], torch.zeros_like(alike.sources[:1]))
    return found[rank_in_group(found.classes, torch.rand(len(found), generator=generator)) < CLASS_TEMPLATES]
