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
from cila.reading import ReadOptions
from cila.signal import Signal
from cila.snapshot import FORMAT, Metadata, Snapshot, open_session
from cila_export.graph import feature_model, snapshot_model
from cila_export.quantise import activation_peaks, quantise
from cila_train.encoder import SensorEncoder, batches
from cila_train.examples import Examples
from cila_train.learner import Learner
from cila_train.regions import Region, tolerance_of, usual_deviations
from cila_train.space import Fault, Space

CALIBRATION_VIEWS = 1500
FEW_WINDOWS = 100
FAULT_WINDOWS = 96
MARGIN = 1.1  # Times the distance within which 99% of the views lie.
TEMPERATURE = 0.3  # Times the views' mean distance.
TOLERANCE = 0.05  # The most accuracy that int8 may lose before a snapshot is refused.


class Ranges(NamedTuple):
    """How far the windows of a snapshot's classes reach."""

    peaks: Tensor  # As in `activation_peaks`.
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
    peaks = activation_peaks(encoder, views.inputs).maximum(least.peaks)
    layers = quantise(encoder, peaks)
    model = feature_model(signal, encoder.frontend, layers)
    exact, rounded = encoder.features(views.inputs), _run(model, views.inputs)
    if not (exact.isfinite().all() and prototypes.covariance.isfinite().all()):
        raise StateError("These recordings hold values too large to learn from; nothing was changed.")

    space = Space(prototypes.carried(exact, rounded), _faults(encoder, views.inputs, learner.generator))
    # The views lie closer than fresh windows will, the more so the fewer windows the prototypes have seen.
    distances = space.distances(rounded).amin(1) * (1 + (FEW_WINDOWS / prototypes.counts.sum()).sqrt())
    metadata = Metadata(
        signal=signal,
        labels=tuple(labels),
        encoder_id=hashlib.sha256(model + space.projection.numpy().tobytes()).hexdigest()[:16],
        unknown_threshold=max(MARGIN * distances.quantile(0.99).item(), least.unknown_threshold, 1.0),
        temperature=TEMPERATURE * max(distances.mean().item(), 1.0),
        options=options,
        has_centres=bool(regions),
        device_threshold=tolerance_of(signal.kind).device_threshold,
    )
    in_order = [regions.get(label) for label in labels]
    deviations = usual_deviations(regions.values(), prototypes, encoder.pooled, tolerance_of(signal.kind))
    model = snapshot_model(metadata, encoder.frontend, layers, space, in_order, deviations)
    snapshot = Snapshot(model, "The new model")

    embeddings = torch.from_numpy(snapshot.embed(views.inputs.numpy()))
    ours = torch.cdist(embeddings, torch.tensor(snapshot.prototypes)).argmin(1)
    floats = Space(prototypes).distances(exact).argmin(1)
    if (lost := ((floats == views.classes).sum() - (ours == views.classes).sum()) / len(views)) > TOLERANCE:
        raise StateError(
            f"The int8 model is {100 * lost:.0f} points worse than the float one; nothing was changed."
        )
    return Export(snapshot, Ranges(peaks, metadata.unknown_threshold), (ours == floats).float().mean().item())


def reclassed(
    before: Export, learner: Learner, labels: Sequence[str], numbers: Tensor, regions: Mapping[str, Region]
) -> Export:
    """The snapshot `before`, in which class `c` has become `numbers[c]`, or has gone if that is -1.

    It keeps its space and thresholds, so this needs no window.
    """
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
    model = snapshot_model(metadata, encoder.frontend, layers, space, in_order, deviations)
    return before._replace(snapshot=Snapshot(model, "The edited model"))


def _faults(encoder: SensorEncoder, windows: Tensor, generator: torch.Generator) -> list[Fault]:
    """White noise of any strength, and a stuck sensor, each about zero or about real levels."""
    chosen = windows[torch.randint(len(windows), (FAULT_WINDOWS,), generator=generator)]
    stuck = chosen.mean(2, keepdim=True).expand_as(chosen).clone()
    stuck[::4] = 0
    strength = chosen.std((0, 2), correction=0)[:, None] * torch.logspace(-1, 0.5, len(chosen))[:, None, None]
    noise = stuck + strength * torch.randn(chosen.shape, generator=generator)
    # Noise lies nearer to real signals than silence does, so it needs more weight.
    return [Fault(encoder.features(noise), 2.0), Fault(encoder.features(stuck), 1.0)]


def _run(model: bytes, windows: Tensor) -> Tensor:
    session = open_session(model)
    return torch.cat(
        [torch.from_numpy(session.run(None, {"windows": each.numpy()})[0]) for each in batches(windows)]
    )
