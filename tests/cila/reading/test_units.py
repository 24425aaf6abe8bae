import numpy as np
import pytest

from cila.errors import InputError
from cila.reading import gather, inspect, stretches
from tables import lines, noise, write

HEADER = "time_ms,ax,ay,az,gx,gy,gz"
G, DEG = [1 / 9.81] * 3 + [1] * 3, [1] * 3 + [180 / np.pi] * 3


def rocking(angle=0.6, shaking=0.0, gravity=9.81):
    """A sensor that rocks about x and is shaken along it, in m/s² and rad/s."""
    phase = np.pi * np.arange(1000) / 50
    tilt, zero = angle * np.sin(phase), np.zeros(1000)
    force = [shaking * np.sin(12 * phase), gravity * np.sin(tilt), gravity * np.cos(tilt)]
    return np.stack([*force, angle * np.pi * np.cos(phase), zero, zero], axis=1) + noise(1000, 6) / 100


@pytest.fixture
def read(tmp_path):
    def read(learned, given, learned_header=HEADER, header=HEADER):
        signal, _ = gather(write(tmp_path / "old.csv", lines(learned, header=learned_header)))
        return list(stretches(write(tmp_path / "new.csv", lines(given, header=header)), signal))

    return read


@pytest.mark.parametrize(
    ("learned", "given", "message"),
    [
        (rocking(0), rocking() * G, "g instead of m/s² in ax, ay, az"),
        (rocking(0) * G, rocking(shaking=15), "m/s² instead of g in ax, ay, az"),
        (rocking(), rocking() * DEG, "deg/s instead of rad/s in gx, gy, gz"),
        (rocking(), rocking(0.2) * DEG, "deg/s instead of rad/s"),
        (rocking() * DEG, rocking(), "rad/s instead of deg/s"),
        (rocking(), (rocking() * 1670).round(), "raw counts instead of m/s²"),
        ((rocking() * 1670).round(), rocking() * G, "g instead of raw counts"),
    ],
)
def test_values_show_other_units(read, learned, given, message):
    with pytest.raises(InputError, match=rf"new\.csv does not fit.*its units are.*{message}"):
        read(learned, given)


def test_headings_show_other_units_and_spellings_do_not(read):
    assert read(noise(128, 1), noise(128, 1), "time_ms,x (m/s^2)", "time_ms,X [m/s²]")
    with pytest.raises(InputError, match="g instead of m/s² in x"):
        read(noise(128, 1), noise(128, 1), "time_ms,x (m/s^2)", "time_ms,x_g")


def test_gravity_shows_in_channels_with_no_names(read):
    with pytest.raises(InputError, match="g instead of m/s²"):
        read(rocking(0), rocking(0) * G, None, None)


HONEST = {
    "still": rocking(0),
    "rocking": rocking(),
    "violent": rocking(1.5, shaking=80),
    "falling": rocking(gravity=0),
    "a pendulum": rocking(gravity=0) + rocking(0.6 / 20) * [1, 1, 1, 0, 0, 0],
}


@pytest.mark.parametrize("scale", [1, np.multiply(G, DEG), 1670], ids=["SI", "g and deg/s", "counts"])
@pytest.mark.parametrize("first", HONEST)
def test_honest_data_is_never_refused(read, first, scale):
    motions = {
        name: (values * scale).round(0 if np.max(scale) > 100 else 4) for name, values in HONEST.items()
    }
    assert all(read(motions[first], given) for given in motions.values())


def test_a_signal_without_gravity_may_grow_a_thousandfold(read):
    header = "time_ms,x,y,z"
    assert read(noise(500) / 10, noise(500) * 100.001, header, header)


def test_files_of_one_increment_are_checked_against_each_other(tmp_path):
    for name, values in {"a": rocking(0), "b": rocking(), "c": rocking() * DEG}.items():
        write(tmp_path / f"{name}.csv", lines(values, header=HEADER))
    with pytest.raises(InputError, match=r"c\.csv.*deg/s instead of rad/s"):
        gather(tmp_path)
    report = inspect(tmp_path)
    assert report.units == ["m/s²"] * 3 + ["rad/s"] * 3
    assert "c.csv does not fit the files before it: its units" in str(report)
