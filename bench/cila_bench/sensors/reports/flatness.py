"""Whether an increment costs more as a learner grows old."""

import statistics
import tempfile
import time
from itertools import chain, cycle, islice, zip_longest
from pathlib import Path

from tqdm import tqdm

from cila_bench.methods.variants import Variant
from cila_bench.sensors.run import Figures
from cila_bench.sensors.streams import Stream, sources
from cila_export import stored
from cila_export.state import State

INCREMENTS = 50


def flatness(stream: Stream, settings: Variant, increments: int = INCREMENTS) -> Figures:
    """Each increment is one person's share of one of the stream's, and loads and saves the state.

    It compares the second fifth of them with the last; the first brings the classes and fills the buffer.
    Time is the processor's, which other work on the machine disturbs least.
    """
    shares = [
        [[each for each in increment if each.source == person] for person in sources(increment)]
        for increment in stream.increments
    ]
    in_turn = islice(cycle(filter(None, chain(*zip_longest(*shares)))), increments)
    cpu_s, state_kb = [], []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for segments in tqdm(in_turn, "Increments", increments, leave=False, disable=None):
            start_s = time.process_time()
            state = State.load(folder) if stored.exists(folder) else State.new(stream.signal, settings)
            state.learned(segments)[0].save(folder)
            cpu_s.append(time.process_time() - start_s)
            state_kb.append(sum(each.stat().st_size for each in folder.iterdir()) / 1e3)
    fifth = increments // 5
    return {
        "early_cpu_s": statistics.median(cpu_s[fifth : 2 * fifth]),
        "late_cpu_s": statistics.median(cpu_s[-fifth:]),
        "early_state_kb": max(state_kb[fifth : 2 * fifth]),
        "late_state_kb": max(state_kb[-fifth:]),
    }
