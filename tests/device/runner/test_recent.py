import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from cila.signal import Block, Signal
from cila_device.runner.recent import Recent


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(1, 30), st.sampled_from([0, 0, 2, 9]))),
    st.integers(-5, 150),
    st.integers(0, 80),
)
def test_the_ring_agrees_with_a_list_of_every_sample(blocks, start, length):
    """Each sample's value is its own time, in tenths of a second."""
    recent, everything, now = Recent(Signal(("x",), ("",), 10.0, 4), seconds=2.5), [], 0
    for size, gap in blocks:
        times = range(now + gap, now := now + gap + size)
        recent.add(Block(np.float32(times)[:, None], start_s=times[0] / 10, continues=not gap))
        everything += times
    segments = list(recent.between(start / 10, (start + length) / 10))
    held = [value for segment in segments for value in segment.samples[:, 0]]
    assert held == [time for time in everything[-25:] if start <= time < start + length]
    for segment in segments:
        assert np.allclose(segment.samples[:, 0], 10 * segment.start_s + np.arange(len(segment.samples)))
    assert not everything or np.isclose(10 * recent.start_s, everything[-25:][0])
