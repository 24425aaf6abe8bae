"""A short training that leaves some recordings out, to see how a model does on what it never saw."""

import logging
import math
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch

from cila import plausibility
from cila.kinds import TAKE_KINDS
from cila.labels import spelled
from cila.signal import Floats, Segment, Signal
from cila.takes import Take, all_takes
from cila_export.gate.evidence import FEWEST_WINDOWS
from cila_export.gate.people import people_of
from cila_export.gate.segments import StoredSegment
from cila_export.state import State
from cila_train.replay import rank_in_group

_STEPS_DIVISOR, _VIEWS_DIVISOR = 5, 2  # How much lighter a trial is than the increment.
_WITHHELD_SHARE = 0.25  # Of each class's replay windows.
_MOST_WINDOWS = 200  # Of each class, as evidence from one source.


def people_in(segments: Sequence[Segment]) -> dict[str, str]:
    """The person of each labelled file, or nothing if their names show no people."""
    labelled = [each for each in segments if each.label]
    people = people_of(labelled) if labelled else None
    return dict(zip((each.source for each in labelled), people, strict=True)) if people else {}


def as_stored(segments: Sequence[Segment], state: State) -> list[StoredSegment]:
    """The takes, or the segments that fill a window, with their labels spelled as `state` would."""
    signal, spellings = state.signal, dict[str | None, str]()
    if signal.kind in TAKE_KINDS:
        segments = list(all_takes(segments, signal))
    usable = [each for each in segments if len(each.samples) >= signal.window]
    for label in dict.fromkeys(each.label for each in usable if each.label is not None):
        spellings[label] = spelled(label, [*state.labels, *spellings.values()])
    return [
        StoredSegment(
            each.samples,
            spellings.get(each.label),
            each.source,
            each.start_s,
            signal=signal,
            ids=tuple(range(len(each.samples) // signal.window)),
        )
        for each in usable
    ]


def run_trial(state: State, segments: Sequence[Segment]) -> tuple[State, list[Segment]]:
    """`state` after a light increment on `segments`, and the replay windows that were kept from it."""
    learner, settings, withheld = state.learner.copy(), state.settings, []
    learner.settings = replace(
        settings,
        steps=math.ceil(settings.steps / _STEPS_DIVISOR),
        prototype_views=settings.prototype_views // _VIEWS_DIVISOR,
        carry_views=settings.carry_views // _VIEWS_DIVISOR,
    )
    if replay := learner.replay:
        classes = replay.examples.classes
        counts = torch.bincount(classes)
        wanted = (_WITHHELD_SHARE * counts).clamp(min=FEWEST_WINDOWS).minimum(counts // 2)
        is_withheld = rank_in_group(classes, replay.keys) < wanted[classes]
        withheld = [each for each, chosen in zip(state.remembered(), is_withheld, strict=True) if chosen]
        learner.replay = replay[~is_withheld]
    if state.signal.kind in TAKE_KINDS:  # Each is one take already, and must not be cut again.
        segments = [Take(each.samples, each.label, each.source, each.start_s) for each in segments]
    with _silenced(plausibility.log):  # The increment itself reports the same spikes.
        return replace(state, learner=learner).learned(segments)[0], withheld


def sample(segments: Sequence[Segment], signal: Signal, people: Mapping[str, str]) -> list[StoredSegment]:
    """An even sample of each class's windows, as the gate's evidence: a segment for each file and label."""
    by_label: dict[str, list[tuple[str, Floats]]] = defaultdict(list)
    for segment in segments:
        if segment.label:
            by_label[segment.label].append((segment.source, segment.windows(signal.window, signal.window)))
    found = []
    for label, own in by_label.items():
        step, passed = -(-sum(len(windows) for _, windows in own) // _MOST_WINDOWS), 0
        files = defaultdict(list)
        for source, windows in own:
            for window in windows[-passed % step :: step]:
                files[source].append(window.T)
            passed += len(windows)
        batch = zlib.crc32(label.encode())  # All that an increment has of one class is judged together.
        for source, chosen in files.items():
            wearer = people.get(source, source)
            found.append(StoredSegment(np.concatenate(chosen), label, wearer, signal=signal, batch=batch))
    return found


@contextmanager
def _silenced(log: logging.Logger) -> Iterator[None]:
    was_disabled, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = was_disabled
