import shutil
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from cila.errors import InputError, StateError
from cila.head import Head
from cila.signal import Segment, Signal
from cila_export import calibrate, stored
from cila_export.builder import Builder
from cila_export.state import State
from cila_export.tracing import traced
from cila_train.settings import Settings
from cila_train.signals.motion import MotionFrontend
from motions import SIGNAL, segment, windows

QUICK = Settings(steps=5, replay_windows=40)


def labels(snapshot, batch):
    return {each.label for each in Head(snapshot).classify(np.float32(batch))}


@pytest.mark.parametrize("window", [1, 2, 3, 7, 16, 32, 119, 128, 600, 4096])
@pytest.mark.parametrize("channels", [("level",), ("t", "z", "y", "x")])
def test_the_graph_computes_what_torch_does(channels, window):
    frontend, graph = MotionFrontend(Signal(channels, ("",) * len(channels), 10.0, window)), Builder()
    batch = torch.randn(3, len(channels), window, generator=torch.Generator().manual_seed(window)) + 2
    outputs = dict(zip(traced(graph, frontend, "windows"), frontend(batch), strict=True))
    model = graph.model({"windows": list(batch.shape)}, {name: list(t.shape) for name, t in outputs.items()})
    found = onnxruntime.InferenceSession(model).run(None, {"windows": batch.numpy()})
    for ours, expected in zip(found, outputs.values(), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=2e-3, atol=2e-3)


def test_a_snapshot_is_small_int8_and_runs_in_stock_onnxruntime(later_snapshot):
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(later_snapshot.data), data_prop=True)
    constants = {each.name: each for each in model.graph.initializer}
    weights = [constants[node.input[3]] for node in model.graph.node if node.op_type == "QLinearConv"]
    assert len(later_snapshot.data) < 100_000
    assert [each.data_type for each in weights] == 4 * [onnx.TensorProto.INT8]

    batch = windows("wave", 3, seed=1).copy()
    scores = onnxruntime.InferenceSession(later_snapshot.data).run(["scores"], {"windows": batch})[0]
    confidences = [each.confidence for each in Head(later_snapshot).classify(batch)]
    assert [later_snapshot.metadata.labels[i] for i in scores.argmax(1)] == 3 * ["wave"]
    assert torch.tensor(scores).softmax(1).amax(1).tolist() == pytest.approx(confidences, abs=1e-4)


def test_all_of_a_snapshots_products_fit_in_400k_macs(snapshot):
    model = onnx.load_from_string(snapshot.data)
    products = [node for node in model.graph.node if node.op_type in ("QLinearConv", "MatMul", "Gemm")]
    names = {name for node in products for name in (node.input[0], node.output[0])}
    shapes = {each.name: tuple(each.dims) for each in model.graph.initializer}
    wanted = sorted(names - set(shapes))
    model.graph.output.extend(
        onnx.ValueInfoProto(name=name) for name in set(wanted) - {"scores", "embedding"}
    )
    values = onnxruntime.InferenceSession(model.SerializeToString()).run(
        wanted, {"windows": windows("walk", 1)}
    )
    shapes |= {name: value.shape for name, value in zip(wanted, values, strict=True)}
    depths = [
        shapes[n.input[3]][1:] if n.op_type == "QLinearConv" else shapes[n.input[0]][-1] for n in products
    ]
    macs = sum(
        np.prod(shapes[n.output[0]]) * np.prod(depth) for n, depth in zip(products, depths, strict=True)
    )
    assert 300_000 < macs < 400_000


def test_a_seed_makes_a_run_repeatable(state_folder, later_snapshot):
    again = State.load(state_folder)
    again, _ = again.learned([segment("wave")])
    assert again.snapshot.data == later_snapshot.data
    first, second = (State.new(SIGNAL, replace(QUICK, seed=seed)).learner.encoder for seed in (1, 2))
    assert not first.blocks[0][0].weight.equal(second.blocks[0][0].weight)


def test_noise_and_a_dead_sensor_are_unknown(later_snapshot):
    noise = np.random.default_rng(0).normal(size=(10, 6, 128))
    stuck = windows("walk", 10)[:, :, :1] + 0 * noise
    for batch in 0 * noise, stuck, 0.1 * noise, noise, 30 * noise:
        assert labels(later_snapshot, batch) == {"unknown"}


@pytest.mark.parametrize("replay_windows", [0, 40])
def test_faint_vibrations_survive_a_violent_increment_and_a_save(tmp_path, replay_windows):
    def hum(hertz, seed):
        random = np.random.default_rng([seed, hertz])
        wave = 0.004 * np.sin(2 * np.pi * hertz * np.arange(2560) / 50)[:, None]
        return Segment(
            np.float32(wave + random.normal(0, 0.002, (2560, 6)) + [0, 0, 9.81, 0, 0, 0]), f"{hertz}"
        )

    state = State.new(SIGNAL, replace(QUICK, replay_windows=replay_windows))
    state, _ = state.learned([hum(4, 0), hum(13, 0)])
    state.save(tmp_path)
    state = State.load(tmp_path)
    state, report = state.learned([segment("shake"), segment("spin")])
    assert report.int8_agreement > 0.99
    assert len(state.learner.replay.examples) == replay_windows
    for each in hum(4, 1), hum(13, 1), segment("shake", seed=1), segment("spin", seed=1):
        assert labels(state.snapshot, each.windows(128, 128)) == {each.label}


@pytest.mark.parametrize(("channels", "window"), [(1, 32), (3, 5), (20, 50)])
def test_other_shapes_and_units(channels, window):
    def recording(label, hertz, seed):
        noise = np.random.default_rng(seed).normal(0, 0.1, (40 * window, channels))
        return Segment(
            np.float32(1e-6 * (hertz * np.sin(hertz * np.arange(40 * window))[:, None] + noise)), label
        )

    state = State.new(Signal(tuple(f"c{i}" for i in range(channels)), ("",) * channels, 7.5, window), QUICK)
    state, _ = state.learned([recording("slow", 0.2, 0), recording("Fast", 2, 1), recording("fast ", 2, 2)])
    found = Head(state.snapshot).classify(recording("", 2, 3).windows(window, window))
    assert state.labels == ("slow", "Fast")
    assert {each.nearest for each in found} == {"Fast"}


def test_a_single_constant_window_makes_a_model():
    state = State.new(SIGNAL, QUICK)
    state, _ = state.learned([Segment(np.ones((128, 6), np.float32), "idle")])
    assert labels(state.snapshot, windows("shake", 2)) == {"unknown"}
    assert labels(state.snapshot, np.ones((1, 6, 128))) == {"idle"}


def test_a_broken_int8_model_is_refused(state_folder, monkeypatch):
    honest = calibrate.snapshot_model

    def broken(metadata, frontend, layers, *rest):
        return honest(metadata, frontend, [replace(each, weight=-each.weight) for each in layers], *rest)

    monkeypatch.setattr(calibrate, "snapshot_model", broken)
    with pytest.raises(StateError, match="worse than the float"):
        State.load(state_folder).learned([replace(segment("walk", seed=3), label="stroll")])


def test_the_first_increment_needs_a_label():
    with pytest.raises(InputError, match="at least one labelled"):
        State.new(SIGNAL, QUICK).learned([replace(segment("walk"), label=None)])


def test_a_damaged_or_later_state_is_named(state_folder, tmp_path, monkeypatch):
    shutil.copytree(state_folder, tmp_path, dirs_exist_ok=True)
    with monkeypatch.context() as patch:
        parts = stored.read(tmp_path)
        patch.setattr(stored, "FORMAT", replace(stored.FORMAT, version=stored.FORMAT.version + 1))
        stored.write_file(tmp_path / stored.FILE_NAME, *parts)
    with pytest.raises(StateError, match="later Cila"):
        State.load(tmp_path)
    path = tmp_path / stored.FILE_NAME
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(StateError, match="damaged"):
        State.load(tmp_path)


def test_a_sensor_stuck_anywhere_is_far_past_the_unknown_threshold(later_snapshot):
    levels = np.random.default_rng(0).normal(size=(60, 6, 1)) * np.logspace(-2, 3, 60)[:, None, None]
    found = Head(later_snapshot).classify(np.float32(levels.repeat(128, 2)))
    assert min(each.distance for each in found) > 1.5 * later_snapshot.metadata.unknown_threshold


def test_long_windows_train_on_crops_and_are_classified_whole():
    def tone(label, pace, seed):
        noise = np.random.default_rng(seed).normal(0, 0.3, (3000, 9))
        return Segment(np.float32(np.sin(pace * np.arange(3000))[:, None] + noise), label)

    state = State.new(
        Signal(tuple("abcdefxyz"), ("",) * 9, 100.0, 1024), Settings(steps=2, prototype_views=50)
    )
    state, _ = state.learned([tone("low", 0.1, 0), tone("high", 0.9, 1)])
    assert state.learner.settings.crop < 1024
    assert labels(state.snapshot, tone("", 0.9, 2).windows(1024, 512)) == {"high"}


def test_a_window_past_the_limit_is_refused():
    with pytest.raises(InputError, match="at most 262,144 values"):
        State.new(Signal(tuple(f"c{i}" for i in range(45)), ("",) * 45, 50.0, 8192), QUICK)
