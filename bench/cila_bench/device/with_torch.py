"""The parts that need torch: a gateway's increment, and the peers that a device is compared with."""

import logging
import tempfile
import warnings

import numpy as np
import torch

from cila.energy import Cost
from cila.signal import Segment, Signal
from cila.snapshot import Snapshot, open_session
from cila_bench.device.timing import Work
from cila_bench.sensors.tscil_network import TscilNetwork
from cila_export.state import State
from cila_train.settings import Settings

log = logging.getLogger(__name__)

SIGNAL = Signal(("ax", "ay", "az", "gx", "gy", "gz"), ("",) * 6, 50.0, 128)
OLD_CLASSES, NEW_CLASSES, WINDOWS_PER_CLASS = 16, 4, 50


def increment(settings: Settings | None = None) -> tuple[Snapshot, tuple[Cost, ...]]:
    """Add classes to a model of made-up tones. Its costs depend on shapes, and hardly on the values."""
    log.info("Training a model of %d classes...", OLD_CLASSES + NEW_CLASSES)
    tones = [_tone(number) for number in range(OLD_CLASSES + NEW_CLASSES)]
    state, _ = State.new(SIGNAL, settings or Settings()).learned(tones[:OLD_CLASSES])
    state, report = state.learned(tones[OLD_CLASSES:])
    return state.snapshot, report.costs


def _tone(number: int) -> Segment:
    random, channels = np.random.default_rng(number), len(SIGNAL.channels)
    seconds = np.arange(WINDOWS_PER_CLASS * SIGNAL.window)[:, None] / SIGNAL.rate_hz
    samples = np.sin(seconds * random.uniform(3, 60, channels)) * random.uniform(0, 4, channels)
    return Segment(random.normal(samples, 0.2).astype(np.float32), f"tone {number}")


def peer_operations(snapshot: Snapshot) -> dict[str, tuple[Work, int]]:
    signal, classes = snapshot.metadata.signal, len(snapshot.metadata.labels)
    window = torch.randn(1, len(signal.channels), signal.window)
    embedding = torch.randn(1, snapshot.prototypes.shape[1])
    return {
        "tscil_network": (_tscil_network(window, classes), window.nbytes),
        "sgd_step": (_sgd_step(embedding, classes), embedding.nbytes),
    }


def _tscil_network(window: torch.Tensor, classes: int) -> Work:
    """In float, on one thread as a snapshot is."""
    # torch warns of its older exporter, but the newer one needs onnxscript.
    with tempfile.NamedTemporaryFile() as model, warnings.catch_warnings(action="ignore"):
        network = TscilNetwork(window.shape[1], classes).eval()
        torch.onnx.export(network, (window,), model.name, input_names=["windows"], dynamo=False)
        session = open_session(model.read())
    inputs = {"windows": window.numpy()}
    return lambda: session.run(None, inputs)


def _sgd_step(embedding: torch.Tensor, classes: int) -> Work:
    layer, target = torch.nn.Linear(embedding.shape[1], classes), torch.tensor([0])
    optimiser = torch.optim.SGD(layer.parameters(), lr=1e-4)

    def step() -> None:
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(layer(embedding), target).backward()
        optimiser.step()

    return step
