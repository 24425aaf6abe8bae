"""A failing SD card returns sectors of ones or zeros. Every stored file must notice, and say so."""

import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cila.errors import InputError, StateError
from cila.snapshot import Snapshot
from cila_export import stored

sectors = st.tuples(
    st.floats(0, 1, exclude_max=True), st.sampled_from([b"\xff", b"\0"]), st.sampled_from([1, 512, 4096])
)


def damaged(data, place, byte, size):
    start = int(place * len(data)) // size * size
    return (data[:start] + size * byte + data[start + size :])[: len(data)]


@given(sector=sectors)
def test_a_damaged_snapshot_is_named(snapshot, sector):
    if (data := damaged(snapshot.data, *sector)) != snapshot.data:
        with pytest.raises(StateError, match=r"model\.onnx is damaged"):
            Snapshot(data, "model.onnx")


@given(sector=sectors)
def test_a_damaged_state_is_named(state_folder, tmp_path_factory, sector):
    whole, folder = (state_folder / stored.FILE_NAME).read_bytes(), tmp_path_factory.mktemp("damaged")
    if (data := damaged(whole, *sector)) != whole:
        (folder / stored.FILE_NAME).write_bytes(data)
        with pytest.raises(StateError, match=r"state\.safetensors is damaged"):
            stored.read(folder)


def test_a_snapshot_survives_being_opened_and_saved_by_onnx(snapshot):
    assert Snapshot(onnx.load_from_string(snapshot.data).SerializeToString()).metadata == snapshot.metadata


def test_a_snapshot_replaces_only_another_snapshot(snapshot, later_snapshot, tmp_path):
    snapshot.save(path := tmp_path / "model.onnx")
    later_snapshot.save(path)
    assert path.read_bytes() == later_snapshot.data
    foreign = onnx.helper.make_model(onnx.helper.make_graph([], "theirs", [], []), producer_name="pytorch")
    onnx.save(foreign, path)
    with pytest.raises(InputError, match="not a Cila snapshot"):
        snapshot.save(path)
    assert onnx.load(path) == foreign
