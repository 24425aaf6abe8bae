import numpy as np
import pytest

import motions
from cila.reading import gather, stretches
from cila.signal import Segment
from cila.takes import all_takes, cuts, take_windows
from gestures import GESTURE, KEYWORD, RATE, rest, stream, take, write, write_takes


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("label", "signal"), [("circle", GESTURE), ("rise", KEYWORD)])
@pytest.mark.parametrize(("before_s", "after_s"), [(0, 0), (3, 0.1), (0.1, 5)])
def test_a_take_lands_in_the_middle_of_one_window(rng, label, signal, before_s, after_s):
    before, after = (rest(each, rng, sound=signal is KEYWORD) for each in (before_s, after_s))
    [window] = take_windows(np.concatenate([before, take(label, rng), after]), signal)
    assert np.average(np.linspace(0, 1, signal.window), weights=window[0] ** 2) == pytest.approx(
        0.5, abs=0.04
    )


@pytest.mark.parametrize("length", [1, 2, 9, 500])
def test_no_take_is_too_short_or_too_still(length):
    assert take_windows(np.ones((length, 3), np.float32), GESTURE).tolist() == [[[1] * 80] * 3]


@pytest.mark.parametrize(("label", "signal"), [("circle", GESTURE), ("rise", KEYWORD)])
def test_a_long_recording_is_cut_at_its_pauses(rng, label, signal):
    samples, truth = stream([label] * 6, rng)
    found = list(all_takes([Segment(samples, label, "long")], signal))
    assert np.array(cuts(found)["long"]) == pytest.approx(truth, abs=0.25)
    assert list(all_takes(found, signal)) == found


def test_background_is_taken_whole(rng):
    assert len(take_windows(rest(8, rng), GESTURE, "background")) == 5


def test_lost_samples_do_not_halve_a_take(tmp_path, rng):
    lines = (path := write(tmp_path / "a", take("circle", rng))).read_text().splitlines()
    path.write_text("\n".join(lines[:25] + lines[29:]))
    assert len(list(stretches(path, GESTURE))) == 1


@pytest.mark.parametrize("count", [2, 6])
def test_blank_lines_part_takes(tmp_path, rng, count):
    write(tmp_path / "circle", *(take("circle", rng) for _ in range(count)))
    assert len(gather(tmp_path, kind="gesture")[1]) == count


@pytest.mark.parametrize(("labels", "kind"), [(("left", "circle"), "gesture"), (("rise", "fall"), "keyword")])
def test_takes_get_their_kind_however_they_were_saved(tmp_path, rng, labels, kind):
    for label in labels:
        write(tmp_path / "long" / label, stream([label] * 5, rng)[0])
    for folder in write_takes(tmp_path / "files", labels, 5, rng), tmp_path / "long":
        signal, segments = gather(folder)
        assert (signal.kind, len(segments)) == (kind, 10)
        assert 1 <= signal.window / signal.rate_hz < 2


def test_short_clips_of_what_goes_on_are_no_takes(tmp_path, rng):
    for number in range(8):
        for label in "walk", "shake":
            samples = motions.segment(label, 10, number).samples[rng.integers(RATE) :][: 4 * RATE, :3]
            write(tmp_path / "motion" / label / str(number), samples)
        write(tmp_path / "sound" / "hum" / str(number), rest(1, rng, sound=True))
    assert gather(tmp_path / "motion")[0].kind == ""
    assert gather(tmp_path / "sound")[0].kind == "sound"
