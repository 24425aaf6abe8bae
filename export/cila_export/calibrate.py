"""From a learner to a checked snapshot, while windows to calibrate it on are at hand."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
import onnx
import torch
from onnx.numpy_helper import to_array
from torch import Tensor

from cila.errors import StateError
from cila.kinds import TAKE_KINDS, is_background
from cila.reading import ReadOptions
from cila.signal import Signal
from cila.snapshot import FORMAT, Metadata, Snapshot, open_session
from cila_export.graph import feature_model, snapshot_model
from cila_export.quantise import features_and_peaks, quantise
from cila_train.encoder import SensorEncoder, batches
from cila_train.examples import Examples
from cila_train.learner import Learner
from cila_train.presence import Presence
from cila_train.regions import Region, tolerance_of, usual_deviations
from cila_train.signals.takes import PROFILE, TakeViews
from cila_train.space import Fault, Space

CALIBRATION_VIEWS = 1500
FEW_WINDOWS = 100
FAULT_WINDOWS = 96
MARGIN = 1.1  # Times the distance within which 99% of the views lie.
TEMPERATURE = 0.3  # Times the views' mean distance.
TOLERANCE = 0.05  # The most accuracy that int8 may lose before a snapshot is refused.
CHECKED_WINDOWS = 300
MADE_UP_TAKES = 1200
TAKE_MARGIN = 1.5  # As `MARGIN`. Takes are few, and the network knows them by heart.
# A take is unknown beyond this share of the usual distance to the next class, unless that were to
# leave fewer than `LEAST_KNOWN` of the views known.
TOWARD_NEXT_CLASS, LEAST_KNOWN = 0.58, 0.75


class Ranges(NamedTuple):
    """How far the windows of a snapshot's classes reach."""

    peaks: Tensor  # As in `features_and_peaks`.
    unknown_threshold: float


class Export(NamedTuple):
    snapshot: Snapshot
    ranges: Ranges
    agreement: float = 1.0  # The share of the calibration views on which int8 and float give one answer.


def export(
    learner: Learner,
    signal: Signal,
    labels: Sequence[str],
    regions: Mapping[str, Region],
    new: Examples,
    least: Ranges | None,
    options: ReadOptions,
) -> Export:
    """Calibrate on `new` and on the replay buffer, with ranges no smaller than `least`."""
    encoder, prototypes = learner.encoder, learner.regularised()
    views = learner.sample(new, CALIBRATION_VIEWS)
    assert isinstance(encoder, SensorEncoder)
    least = least or Ranges(torch.zeros(()), 0.0)
    exact, peaks = features_and_peaks(encoder, views.inputs)
    peaks = peaks.maximum(least.peaks)
    layers = quantise(encoder, peaks)
    model = feature_model(views.inputs.shape[1:], encoder.frontend, layers)
    rounded = _run(model, views.inputs)
    if not (exact.isfinite().all() and prototypes.covariance.isfinite().all()):
        raise StateError("These recordings hold values too large to learn from; nothing was changed.")

    known = learner.replay.examples + new if learner.replay else new
    space = Space(prototypes.carried(exact, rounded), _faults(encoder, known.inputs, learner.generator))
    to_classes = space.distances(rounded)
    # The views lie closer than fresh windows will, the more so the fewer windows the prototypes have seen.
    distances = to_classes.amin(1) * (1 + (FEW_WINDOWS / prototypes.counts.sum()).sqrt())
    threshold, presence = MARGIN * distances.quantile(0.99).item(), None
    if signal.kind in TAKE_KINDS:
        is_take = torch.tensor([not is_background(label) for label in labels])[views.classes]
        presence = _presence(learner, model, views.inputs, rounded, is_take)
        if is_take.any():
            threshold = _take_threshold(distances[is_take], to_classes[is_take])
    metadata = Metadata(
        signal=signal,
        labels=tuple(labels),
        encoder_id=hashlib.sha256(model + space.projection.numpy().tobytes()).hexdigest()[:16],
        unknown_threshold=max(threshold, least.unknown_threshold, 1.0),
        temperature=TEMPERATURE * max(distances.mean().item(), 1.0),
        options=options,
        has_centres=bool(regions),
        device_threshold=tolerance_of(signal.kind).device_threshold,
    )
    in_order = [regions.get(label) for label in labels]
    deviations = usual_deviations(regions.values(), prototypes, encoder.pooled, tolerance_of(signal.kind))
    model = snapshot_model(metadata, encoder.frontend, layers, space, in_order, deviations, presence)
    snapshot = Snapshot(model, "The new model")

    floats = Space(prototypes)
    in_float = floats.distances(exact).argmin(1)
    agreement = (to_classes.argmin(1) == in_float).float().mean().item()
    if views.inputs.shape[1:] != known.inputs.shape[1:]:  # A snapshot takes windows, and these are frames.
        views = known[known.balanced_rows(CHECKED_WINDOWS, learner.generator)]
        in_float = floats.distances(encoder.features(views.inputs)).argmin(1)
    _check(snapshot, views[:CHECKED_WINDOWS], in_float[:CHECKED_WINDOWS])
    return Export(snapshot, Ranges(peaks, metadata.unknown_threshold), agreement)


def reclassed(
    before: Export, learner: Learner, labels: Sequence[str], numbers: Tensor, regions: Mapping[str, Region]
) -> Export:
    """The snapshot `before`, in which class `c` has become `numbers[c]`, or has gone if that is -1.

    It keeps its space and thresholds, so this needs no window. The templates of `learner` are renumbered too.
    """
    learner.renumber_templates(numbers)
    encoder, prototypes, old = learner.encoder, learner.regularised(), before.snapshot
    assert isinstance(encoder, SensorEncoder)
    constants = {each.name: to_array(each) for each in onnx.load_from_string(old.data).graph.initializer}
    space = Space(prototypes)
    for name in space.state_dict():
        setattr(space, name, torch.tensor(constants[name]))
    space.prototypes = space(prototypes.means.float())
    for number in range(len(labels)):  # Only a merged class needs the prototype that was just worked out.
        if len(rows := (numbers == number).nonzero()) == 1:
            space.prototypes[number] = torch.tensor(old.prototypes[int(rows)])
    regions = regions if old.metadata.has_centres else {}
    tolerance = tolerance_of(old.metadata.signal.kind)
    metadata = msgspec.structs.replace(
        old.metadata,
        labels=tuple(labels),
        has_centres=bool(regions),
        device_threshold=tolerance.device_threshold,
        checksum=FORMAT.blank_checksum,
    )
    deviations = usual_deviations(regions.values(), prototypes, encoder.pooled, tolerance)
    layers, in_order = quantise(encoder, before.ranges.peaks), [regions.get(label) for label in labels]
    presence = None
    if old.metadata.signal.kind in TAKE_KINDS:
        presence = Presence(*(torch.tensor(constants[f"presence_{part}"]) for part in ("weights", "bias")))
    model = snapshot_model(metadata, encoder.frontend, layers, space, in_order, deviations, presence)
    return before._replace(snapshot=Snapshot(model, "The edited model"))


def _check(snapshot: Snapshot, windows: Examples, in_float: Tensor) -> None:
    embeddings = torch.from_numpy(snapshot.embed(windows.inputs.numpy()))
    ours = torch.cdist(embeddings, torch.tensor(snapshot.prototypes)).argmin(1)
    lost = ((in_float == windows.classes).sum() - (ours == windows.classes).sum()) / len(windows)
    if lost > TOLERANCE:
        raise StateError(
            f"The int8 model is {100 * lost:.0f} points worse than the float one; nothing was changed."
        )


def _presence(learner: Learner, model: bytes, frames: Tensor, features: Tensor, is_take: Tensor) -> Presence:
    """Takes, both real and made up, against the user's background, rest and parts of takes."""
    views, generator = learner.views, learner.generator
    assert isinstance(views, TakeViews)
    plain = slice(len(frames) // 4)  # These are as they were recorded.
    if not len(takes := frames[plain][is_take[plain]]):
        return Presence(torch.zeros(features.shape[1]), torch.tensor(-1.0))
    takes = takes[torch.randint(len(takes), (MADE_UP_TAKES,), generator=generator)]
    made_up = views.made_up(takes, generator)
    events = [_run(model, views(batch, generator)) for batch in batches(made_up)]
    others = [
        _run(model, views.non_events(batch, generator)) for batch in batches(torch.cat([takes, made_up]))
    ]
    profile = slice(-learner.encoder.pooled - PROFILE, -learner.encoder.pooled)
    return Presence.fitted(
        torch.cat([features[is_take], *events]), torch.cat([features[~is_take], *others]), profile
    )


def _take_threshold(distances: Tensor, to_classes: Tensor) -> float:
    """A take that nobody taught lies among the known ones, so the room between them sets a limit."""
    widest = TAKE_MARGIN * distances.quantile(0.99).item()
    if to_classes.shape[1] < 2:
        return widest
    limit = TOWARD_NEXT_CLASS * to_classes.kthvalue(2).values.median().item()
    return min(widest, max(limit, distances.quantile(LEAST_KNOWN).item()))


def _faults(encoder: SensorEncoder, windows: Tensor, generator: torch.Generator) -> list[Fault]:
    """White noise of any strength, and a stuck sensor, each about zero or about real levels."""
    chosen = windows[torch.randint(len(windows), (FAULT_WINDOWS,), generator=generator)]
    stuck = chosen.mean(2, keepdim=True).expand_as(chosen).clone()
    stuck[::4] = 0
    strength = chosen.std((0, 2), correction=0)[:, None] * torch.logspace(-1, 0.5, len(chosen))[:, None, None]
    noise = stuck + strength * torch.randn(chosen.shape, generator=generator)
    # Noise lies nearer to real signals than silence does, so it needs more weight.
    return [Fault(encoder.features(noise), 2.0), Fault(encoder.features(stuck), 1.0)]


def _run(model: bytes, frames: Tensor) -> Tensor:
    session = open_session(model)
    return torch.cat(
        [torch.from_numpy(session.run(None, {"frames": each.numpy()})[0]) for each in batches(frames)]
    )
