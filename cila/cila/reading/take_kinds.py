"""Whether recordings whose kind nobody stated hold takes of gestures or words, or signals that go on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cila.bursts import bursts, envelope, has_contrast, standardised
from cila.kinds import choose_kind, is_background
from cila.signal import Floats, Segment, Signal
from cila.takes import repeats

_TAKE_KIND = {"activity": "gesture", "vibration": "gesture", "sound": "keyword"}
_LONGEST_S = {"gesture": 6.0, "keyword": 2.5}  # Of a usual take.
_SAMPLED = 30  # Segments of each class.
_FEWEST_TAKES, _SHORTEST_TAKE = 3, 16
_STEPS = 32  # In the outline of a movement.


def take_kind(segments: Sequence[Segment], signal: Signal) -> str | None:
    """`gesture` or `keyword` if most classes were recorded as takes, and otherwise None."""
    if not (kind := _TAKE_KIND.get(choose_kind(signal)[0])):
        return None
    classes = defaultdict(list)
    for segment in segments:
        if segment.label and not is_background(segment.label):
            classes[segment.label].append(segment.samples)
    signal = replace(signal, kind=kind)
    votes = [_are_takes(own[:: 1 + len(own) // _SAMPLED], signal) for own in classes.values()]
    return kind if 2 * sum(votes) > len(votes) else None


def _are_takes(recordings: list[Floats], signal: Signal) -> bool:
    longest, usual = _LONGEST_S[signal.kind] * signal.rate_hz, np.median([len(each) for each in recordings])
    if usual > longest:
        return np.mean([_is_repeated(each, signal, longest) for each in recordings]).item() > 0.5
    if usual < _SHORTEST_TAKE:
        return False
    with_pauses = np.mean([has_contrast(envelope(each, signal)) for each in recordings]).item()
    if signal.kind == "keyword":
        return with_pauses > 0.5
    return len(recordings) >= _FEWEST_TAKES and (with_pauses > 0.85 or _share_one_stroke(recordings, signal))


def _is_repeated(samples: Floats, signal: Signal, longest: float) -> bool:
    """Sips and bites come in bursts too, but not as evenly as takes do."""
    if not (spans := repeats(bursts(envelope(samples, signal), signal))):
        return False
    lengths, periods = np.diff(spans)[:, 0], np.diff(np.array(spans)[:, 0])
    is_even = all(np.median(np.abs(each / np.median(each) - 1)) < 0.2 for each in (lengths, periods))
    return bool(
        is_even and np.median(lengths) < longest and len(samples) < 2 * len(spans) * np.median(periods)
    )


def _share_one_stroke(recordings: list[Floats], signal: Signal) -> bool:
    """Whether the same slow outline runs through them all. Clips of a walk each start at another phase."""
    outlines = np.array([_outline(each, signal) for each in recordings])
    power = np.square(outlines).mean()
    shared = (len(outlines) * np.square(outlines.mean(0)).mean() - power) / (len(outlines) - 1)
    return bool(shared > 0.05 and np.square(np.diff(outlines, axis=1)).mean() < 0.8 * power)


def _outline(samples: Floats, signal: Signal) -> Floats:
    """The mean of each of `_STEPS` parts, in each sensor's deviations."""
    standard = standardised(samples - samples.mean(0, dtype=float), signal)
    parts = np.array_split(standard.repeat(-(-_STEPS // len(samples)), 0), _STEPS)
    return np.array([part.mean(0) for part in parts], np.float32)
