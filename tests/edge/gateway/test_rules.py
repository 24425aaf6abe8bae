"""The triggers, the hold-out and the gate, on cases that can be worked by hand."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as tries
from hypothesis import strategies as st

from cila.signal import Signal
from cila_edge import settings
from cila_edge.learning.triggers import Triggers
from cila_export.gate import holdout
from cila_export.gate.evidence import Answer
from cila_export.gate.judgement import judge
from cila_export.gate.segments import FILES, StoredSegment, window_ids

SIGNAL = Signal(("x",), ("",), 10.0, 10)  # A window lasts one second.


def test_many_labels_train_at_once_and_a_handful_after_a_pause():
    triggers = Triggers(settings.Triggers(), 0)
    triggers.note_label(100)
    assert triggers.due(100, 200, 0) == "labels"
    assert [triggers.due(now, 3, 0) for now in (109, 110)] == [None, "labels"]


def test_a_trickle_of_labels_that_never_pauses_does_not_wait_for_ever():
    triggers, due = Triggers(settings.Triggers(), 0), {}
    for now in range(0, 400, 5):
        triggers.note_label(now)
        due[now] = triggers.due(now, 1 + now // 5, 0)
    assert min(now for now in due if due[now]) == 300


def test_drift_and_the_schedule_wait_for_something_to_learn():
    triggers = Triggers(settings.Triggers(sample_drifting_every=4), 0, idle_s=86_000)
    assert [triggers.due(399, 0, 50), triggers.due(400, 0, 31)] == [None, None]
    assert triggers.due(400, 0, 32) == "schedule"
    triggers.note_round(400)
    triggers.drifting.add("anna")
    assert [triggers.due(401, 0, 0), triggers.due(401, 0, 32)] == [None, "drift"]
    assert [triggers.sample_every("anna"), triggers.sample_every("ben")] == [4, 0]
    triggers.note_round(402)
    assert triggers.due(403, 0, 32) is None and triggers.sample_every("anna") == 0


def stream(lengths, label="walk", device="anna", first=0):
    """Segments of these lengths, well apart. A window's id is also its start."""
    return [
        StoredSegment(
            np.zeros((10 * length, 1)),
            label,
            device,
            start,
            signal=SIGNAL,
            ids=tuple(range(start, start + length)),
        )
        for start, length in zip(range(first, 10**6, 1000), lengths, strict=False)
    ]


@tries(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(1, 120), min_size=1, max_size=25), st.integers(0, 100))
def test_held_windows_never_touch_learned_ones_and_none_goes_missing(lengths, bound):
    split = holdout.split(segments := stream(lengths), [], bound)
    learned, gaps, held = map(window_ids, (split.learned, split.gaps, split.held))
    assert sorted(learned + gaps + held) == window_ids(segments)
    assert not any({window - 1, window + 1} & set(learned) for window in held)
    assert len(held) <= min(bound, sum(lengths) / 5) and len(learned) >= 0.6 * sum(lengths)
    assert all((s.start_s, len(s.samples)) == (s.ids[0], 10 * len(s)) for s in split.learned + split.held)


@pytest.mark.parametrize(("lengths", "held"), [([14], 0), ([50], 10), ([1] * 52, 10), ([5000], 100)])
def test_a_fifth_is_held_out_unless_the_class_is_scarce(lengths, held):
    assert len(window_ids(holdout.split(stream(lengths), [], 100).held)) == held
    assert not holdout.split(stream(lengths, label=None), [], 100).held


def test_the_hold_out_of_many_classes_of_large_windows_stays_small():
    large = Signal(tuple(map(str, range(45))), ("",) * 45, 50.0, 512)  # 92 kB a window.
    assert [holdout.default_bound(large, classes) for classes in (0, 5, 20, 100)] == [100, 100, 34, 10]


def test_a_segment_that_two_rounds_share_keeps_its_gap():
    first = holdout.split(stream([50]), [], 100)
    second = holdout.split(stream([50], first=50), first.held, 100)
    assert min(window_ids(second.learned)) == max(window_ids(first.held)) + 2


def test_a_full_hold_out_sheds_the_oldest_windows_of_its_largest_device():
    extra = holdout.surplus(stream([90]) + stream([30], device="ben", first=100), 100)
    assert sorted(extra) == list(range(20))


def answers(label, *outcomes, source="held", device="anna", batch=None, place=None, is_far=False):
    """Each outcome is a count, the running snapshot's answer and the candidate's.

    `place` is how far each snapshot has them from the prototype that they first went to; by default far.
    """
    rng = np.random.default_rng(len(label))
    return [
        Answer(
            source, label, device, batch, *pair, *rng.normal(place or [len(label)] * 2, 1, (32, 2)).T, is_far
        )
        for count, *pair in outcomes
        for _ in range(count)
    ]


def verdict(evidence, older=("run", "walk"), new=()):
    steady = answers("run", (50, "run", "run"))
    return judge(steady + evidence, older, (*older, *new), settings.Gate())


def test_a_class_that_falls_is_named_with_the_batch_that_did_it():
    found = verdict(
        answers("walk", (20, "walk", "walk"), (30, "walk", "run"))
        + answers("run", (40, "walk", "run"), source="taught", batch=7)
        + answers("run", (10, "walk", "run"), source="fresh", batch=7)  # Wrong labels cannot count as gains.
        + answers("run", (40, "run", "run"), source="taught", batch=8)
    )
    assert found.objections == (
        "Recall of 'walk' falls from 100% to 40% on 50 hold-out windows, mostly to 'run'.",
    )
    assert found.suspects == (7,) and found.forgetting == pytest.approx(0.3)


def test_sampling_noise_is_rarely_taken_for_forgetting():
    rng, found = np.random.default_rng(0), Counter()
    for windows in [5, 20, 100] * 100:
        before, after = rng.choice(["walk", "run"], (2, windows), p=[0.8, 0.2])
        found[bool(verdict(answers("walk", *zip([1] * windows, before, after, strict=True))).objections)] += 1
    assert found[True] <= 3


def test_small_losses_everywhere_add_up():
    labels = tuple("abcdefgh")
    evidence = [a for label in labels for a in answers(label, (91, label, label), (9, label, "unknown"))]
    assert "on average" in judge(evidence, labels, labels, settings.Gate()).objections[0]


def test_a_new_class_may_take_from_an_old_one_only_if_they_can_be_told_apart():
    walk = answers("walk", (35, "walk", "walk"), (15, "walk", "stairs"))
    distinct = answers("stairs", (45, "walk", "stairs"), (5, "walk", "walk"), source="fresh", batch=3)
    alike = answers("stairs", (20, "walk", "stairs"), (30, "walk", "walk"), source="fresh", batch=3)
    assert not verdict(walk + distinct, new=["stairs"]).objections
    assert "cannot be told from" in verdict(walk + alike, new=["stairs"]).objections[0]


def test_no_neighbour_may_take_most_of_an_old_class():
    walk = answers("walk", (20, "walk", "walk"), (30, "walk", "stairs"))
    assert verdict(
        walk + answers("stairs", (50, "walk", "stairs"), source="fresh"), new=["stairs"]
    ).objections


@pytest.mark.parametrize(
    ("device", "place", "is_second_name"),
    [
        ("anna", (0.9, 1.3), True),  # Near where her own walk lies.
        ("anna", (0.5, 2), False),  # Only the candidate can tell them apart.
        ("anna", (-0.3, 0.5), False),
        ("cleo", (-0.8, 1.5), True),  # She never labelled a walk, and hers might lie there.
        (FILES, (0, 0), True),  # Files do not say whose they are.
        ("cleo", (1.2, 1.5), False),
        ("cleo", (0, 2), False),
    ],
)
def test_a_new_class_must_differ_from_an_old_one_by_more_than_wearers_do(device, place, is_second_name):
    walks = [
        a
        for each in ("anna", FILES)
        for a in answers("walk", (20, "walk", "walk"), device=each, place=(0.5, 0.5))
    ]
    strolls = answers("stroll", (40, "walk", "stroll"), source="taught", device=device, batch=3, place=place)
    found = verdict(walks + strolls, new=["stroll"])
    assert ["second name for 'walk'" in each for each in found.objections] == [True] * is_second_name
    assert found.suspects == (3,) * is_second_name


def test_a_small_difference_counts_when_several_wearers_show_it():
    evidence = []
    for batch, device in enumerate(["anna", "ben", "cleo"]):
        evidence += answers("walk", (20, "walk", "walk"), device=device, place=(0.5, 0.5))
        stairs = {"source": "taught", "device": device, "batch": batch, "place": (0.9, 1.3)}
        evidence += answers("stairs", (40, "walk", "stairs"), **stairs)
    assert not verdict(evidence, new=["stairs"]).objections


def test_a_crowd_of_strangers_need_not_differ_as_much_as_one():
    lesson = {"source": "taught", "place": (0.7, 1)}
    crowd = [answers("stairs", (20, "walk", "stairs"), device=f"d{n}", batch=n, **lesson) for n in range(24)]
    assert verdict(crowd[0], new=["stairs"]).objections
    assert not verdict([a for each in crowd for a in each], new=["stairs"]).objections


def test_even_a_few_windows_can_be_a_second_name():
    strolls = answers("stroll", (3, "walk", "stroll"), source="taught", batch=3, place=(0, 0))
    assert verdict(strolls, new=["stroll"]).suspects == (3,)


def test_what_cannot_be_verified_is_said_to_be_so():
    def finding(evidence):
        score = verdict(evidence).classes[-1]
        return score.finding, score.basis

    assert finding([]) == ("unverified", "none")
    assert finding(answers("walk", (4, "walk", "walk"))) == ("unverified", "hold-out")
    assert finding(answers("walk", (5, "walk", "walk"))) == ("kept", "hold-out")
    assert finding(answers("walk", (50, "walk", "walk"), source="replayed")) == ("unverified", "replay")
    assert finding(answers("walk", (50, "walk", "run"), source="replayed")) == ("forgotten", "replay")
    assert judge([], ["walk"], ["run"], settings.Gate()).objections == ("'walk' is missing from it.",)


def test_a_batch_that_is_plainly_another_class_is_stopped_before_it_does_harm():
    def batch(number, count, before, is_far):
        return answers("run", (count, before, before), source="taught", batch=number, is_far=is_far)

    corrections, novelty = batch(1, 20, "walk", False), batch(2, 20, "unknown", True)
    assert not verdict(corrections + novelty + batch(3, 4, "walk", True)).objections
    found = verdict(corrections + batch(4, 20, "walk", True))
    assert found.suspects == (4,) and "plainly 'walk'" in found.objections[0]
