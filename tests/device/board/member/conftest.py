from contextlib import ExitStack

import pytest

from members import StationBoard, compile_member
from station import Station


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    return compile_member(tmp_path_factory.mktemp("member"))


@pytest.fixture
def join(program, tmp_path):
    """Gives a new fleet, and a board in it that has been flashed for `sensor`."""
    with ExitStack() as stack:

        def join(sensor, snapshot=None, *, trains=False, name="fleet", settings=None, **tables):
            tables = {"triggers": {"quiet_s": 1e6}} | tables
            station = stack.enter_context(Station(tmp_path / name, trains=trains, **tables))
            board = StationBoard(program, station, "wrist", tmp_path / "flash")
            stack.callback(board.close)
            board.reflash(sensor, snapshot, **settings or {})
            station.run()
            return station, board

        yield join
