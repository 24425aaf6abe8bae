"""Builds that leave parts of the core out, and the arithmetic that stands in for the C library's."""

import ctypes

import numpy as np
import pytest

import spotters
from boards import Host, compile_core
from cila.microcontroller import Status
from cila_export.image import build_image


@pytest.mark.parametrize(
    ("without", "runs"),
    [
        ("CILA_SOUND+CILA_CENTRES+CILA_FLASH", "gesture_snapshot"),
        ("CILA_MOTION+CILA_STATES", "keyword_snapshot"),
    ],
)
def test_a_build_refuses_what_it_lacks_and_gives_the_same_answers(request, tmp_path, host, without, runs):
    built = compile_core(
        tmp_path / "less.so", "host.c", "-shared", "-fPIC", "-O0", f"-DCILA_WITHOUT={without}"
    )
    lesser = Host(ctypes.CDLL(built))
    for model in {"gesture_snapshot", "keyword_snapshot", "small_snapshot"} - {runs}:
        assert lesser.library.boot_with(build_image(request.getfixturevalue(model))) == Status.OTHER_FORMAT

    snapshot = request.getfixturevalue(runs)
    image, labels = build_image(snapshot), list(snapshot.metadata.labels)
    samples, spotted = spotters.stream(2 * labels, snapshot.metadata.signal)[0], []
    for each in host, lesser:
        assert each.library.boot_with(image) == each.library.teach_takes(b"mine", 1) == Status.OK
        spotted.append((each.spot(samples, block=4), each.last_prediction.distance))
    assert spotted[0] == spotted[1]
    assert [label for _, label in spotted[0][0]][: len(labels)] == ["mine", *labels[1:]]


def test_the_exponential_is_as_exact_as_a_float(library):
    library.cila_exp.restype, library.cila_exp.argtypes = ctypes.c_float, [ctypes.c_float]
    values = np.linspace(-87, 88, 20_001, dtype=np.float32)
    results = [library.cila_exp(value) for value in values]
    np.testing.assert_allclose(results, np.exp(values.astype(np.float64)), rtol=2e-7)
    edges = [library.cila_exp(value) for value in (0, -88, -np.inf, 89, np.inf, np.nan)]
    np.testing.assert_array_equal(edges, [1, 0, 0, np.inf, np.inf, np.nan])
