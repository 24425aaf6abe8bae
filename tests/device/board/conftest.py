import ctypes
from dataclasses import replace

import numpy as np
import pytest

import gestures
import motions
import spotters
import tones
from boards import Host, compile_core
from cila_export.image import build_image


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return ctypes.CDLL(
        compile_core(tmp_path_factory.mktemp("core") / "host.so", "host.c", "-shared", "-fPIC")
    )


@pytest.fixture
def host(library):
    yield (host := Host(library))
    assert host.misuses.value == 0


@pytest.fixture(scope="session")
def image(snapshot):
    return build_image(snapshot)


@pytest.fixture(scope="session")
def later_image(later_snapshot):
    return build_image(later_snapshot)


@pytest.fixture
def board(host, snapshot, image):
    (board := host.boot()).install(snapshot, image)
    return board


@pytest.fixture(scope="session")
def mixed():
    """Two windows of every motion."""
    return np.concatenate([motions.windows(label, 2, seed=9) for label in motions.MOTIONS])


@pytest.fixture(scope="session")
def small_snapshot():
    return tones.snapshot()


@pytest.fixture(scope="session")
def small_image(small_snapshot):
    return build_image(small_snapshot)


@pytest.fixture(scope="session")
def gesture_snapshot():
    # Each of its frames is the mean of two samples, and one sample is left over.
    return spotters.snapshot(replace(gestures.GESTURE, window=81), ["left", "right", "lift"])


@pytest.fixture(scope="session")
def keyword_snapshot():
    return spotters.snapshot(gestures.KEYWORD, ["rise", "fall", "high"])


@pytest.fixture
def start(host, small_snapshot, small_image):
    def start(**config):
        (board := host.boot(**config)).install(small_snapshot, small_image)
        return board

    return start
