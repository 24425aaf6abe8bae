"""A learner for a signal, and its examples from segments of that signal."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import torch

from cila.kinds import TAKE_KINDS, choose_kind
from cila.signal import DEFAULT_WINDOW, Segment, Signal, find_triads
from cila_train.encoder import SHAPES, SMALL_SHAPES, TEXTURES, SensorEncoder
from cila_train.examples import UNLABELLED, Examples
from cila_train.learner import CILA, Learner, Strategy
from cila_train.settings import Settings
from cila_train.signals.audio import AudioFrontend, AudioViews, MelFraming
from cila_train.signals.base import Frontend
from cila_train.signals.csi import CsiFrontend, csi_views
from cila_train.signals.motion import MotionFrontend, MotionViews
from cila_train.signals.tabular import TabularFrontend, TabularViews
from cila_train.signals.takes import GestureFrontend, GestureViews, KeywordFrontend, KeywordViews
from cila_train.views import Views

AnySettings = TypeVar("AnySettings", bound=Settings)

CLASS_WINDOWS = 1500  # An increment's steps cannot make use of more.
INCREMENT_BYTES = 64_000_000
STEP_VALUES = 8192  # Of each window. This bounds the cost of a step.


def frontend_and_views(signal: Signal) -> tuple[Frontend, Views]:
    motion = MotionViews(find_triads(signal.channels))
    match choose_kind(signal)[0]:
        case "gesture":
            return (gesture := GestureFrontend(signal)), GestureViews(gesture.framing, motion)
        case "keyword":
            return KeywordFrontend(signal), KeywordViews(MelFraming(signal))
        case "sound":
            return (sound := AudioFrontend(signal)), AudioViews(sound.framing)
        case "csi":
            return CsiFrontend(signal), csi_views
        case "table":
            return (frontend := TabularFrontend(signal)), TabularViews(frontend)
    return MotionFrontend(signal), motion


def suited(settings: AnySettings, signal: Signal) -> AnySettings:
    """`settings` for this kind of signal. Takes gain from long training; rows are soon learned by heart."""
    kind = choose_kind(signal)[0]
    if kind in TAKE_KINDS:
        return replace(
            settings,
            rounds=(1.5, 3),
            learning_rate=6e-3,
            against_prototypes=True,
            shrinkage=0.1,
            shrinkage_windows=20,
            templates=True,
            refreshed=True,
        )
    if kind == "sound":
        return replace(
            settings,
            rounds=(1, 2),
            against_prototypes=True,
            shrinkage=0.1,
            prototype_views=300,
            carry_views=1500,
        )
    if kind == "table":
        return replace(settings, steps=min(settings.steps, 60), max_count=10, shrinkage=3.0)
    if kind != "csi":  # Features are averages over time, so part of a window trains them too.
        return replace(
            settings, rounds=(0.5, 1), crop=max(DEFAULT_WINDOW, STEP_VALUES // len(signal.channels))
        )
    return settings


def sensor_learner(signal: Signal, settings: Settings, strategy: Strategy = CILA) -> Learner:
    frontend, views = frontend_and_views(signal)
    layout = SMALL_SHAPES if settings.small else SHAPES if signal.kind in TAKE_KINDS else TEXTURES
    with torch.random.fork_rng():
        torch.manual_seed(settings.seed)
        encoder = SensorEncoder(frontend, layout)
    return Learner(encoder, views, suited(settings, signal), strategy)


def cut(segments: Sequence[Segment], labels: Sequence[str], window: int) -> Examples:
    """Overlapping windows, spread evenly over each class's segments. Classes are numbered as in `labels`."""
    by_label: dict[str | None, list[Segment]] = defaultdict(list)
    for segment in segments:
        if len(segment.samples) >= window:
            by_label[segment.label].append(segment)
    window_bytes = 4 * window * segments[0].samples.shape[1]
    most = min(CLASS_WINDOWS, max(8, INCREMENT_BYTES // window_bytes // len(by_label)))
    inputs, classes, sources = [], [], []
    for label, group in by_label.items():
        views = [segment.windows(window, max(1, window // 4)) for segment in group]
        starts = np.cumsum([0, *map(len, views)])
        for chosen in np.linspace(0, starts[-1] - 1, min(most, starts[-1])).round().astype(int):
            index = starts.searchsorted(chosen, "right") - 1
            inputs.append(views[index][chosen - starts[index]])
            classes.append(UNLABELLED if label is None else labels.index(label))
            sources.append(zlib.crc32(group[index].source.encode(errors="replace")))
    return Examples(
        torch.from_numpy(np.array(inputs, np.float32)), torch.tensor(classes), torch.tensor(sources)
    )
