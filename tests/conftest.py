import os

import pytest
from hypothesis import settings

from motions import SIGNAL, segment

os.environ.setdefault("OMP_NUM_THREADS", "1")  # Test workers already share the cores.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def state_folder(tmp_path_factory):
    """A state that knows still, walk and shake. Copy it before changing it."""
    from cila_export.state import State
    from cila_train.settings import Settings

    state = State.new(SIGNAL, Settings(steps=10, replay_windows=60))
    state, _ = state.learned([segment(label) for label in ("still", "walk", "shake")])
    state.save(folder := tmp_path_factory.mktemp("state"))
    return folder


@pytest.fixture(scope="session")
def snapshot(state_folder):
    from cila_export import stored

    return stored.read(state_folder)[2]


@pytest.fixture(scope="session")
def later_snapshot(state_folder):
    """After one more increment, which brings wave."""
    from cila_export.state import State

    return State.load(state_folder).learned([segment("wave")])[0].snapshot
