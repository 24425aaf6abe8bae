import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cila.errors import InputError
from cila.signal import Block, Segment, Signal, Windower


@given(st.lists(st.integers(0, 40), max_size=12), st.integers(1, 20), st.integers(1, 50))
def test_a_stream_gives_the_windows_of_the_whole(sizes, window, hop):
    samples = np.arange(sum(sizes), dtype=np.float32)[:, None]
    windower, windows, starts = Windower(Signal(("a",), ("",), 10.0, window), hop), [], []
    for size, stop in zip(sizes, np.cumsum(sizes), strict=True):
        segment = windower.join(
            Block(samples[stop - size : stop], start_s=(stop - size) / 10, continues=True)
        )
        windows += (found := segment.windows(window, hop).tolist())
        starts += [segment.start_s + i * hop / 10 for i in range(len(found))]
    assert windows == Segment(samples).windows(window, hop).tolist()
    assert starts == pytest.approx([w[0][0] / 10 for w in windows])


def test_no_window_spans_a_break():
    windower = Windower(Signal(("a",), ("",), 10.0, 4), 4)
    assert len(windower.push(Block(np.zeros((3, 1), np.float32)))) == 0
    assert windower.push(Block(np.ones((5, 1), np.float32))).tolist() == [[[1, 1, 1, 1]]]


@pytest.mark.parametrize(("channels", "window"), [(0, 8), (257, 8), (1, 0), (1, 16_385)])
def test_limits(channels, window):
    with pytest.raises(InputError, match="has 1 to"):
        Signal(("a",) * channels, ("",) * channels, 50.0, window)
