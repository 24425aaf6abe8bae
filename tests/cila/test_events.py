import pytest

from cila.events import Event, Spotter, Steadier
from cila.head import Prediction
from cila.signal import Signal

SIGNAL = Signal(("x",), ("",), 10, 100)  # A window is 10 s.


def answer(nearest, label=None):
    return Prediction(label or nearest, nearest, 0.9, 1.0, 0.5)


def spotted(*windows):
    """Each event's label and middle, and the window with which it came. Windows are 1 s apart."""
    spotter = Spotter(SIGNAL, 10)
    found = [spotter.see(i, prediction, presence) for i, (prediction, presence) in enumerate(windows)]
    found.append(spotter.finish())
    return [(it.label, (it.start_s + it.end_s) / 2, i) for i, it in enumerate(found) if it]


def steadied(labels, hop=100):
    steadier = Steadier(SIGNAL, hop)
    found = [steadier.see(i * hop / 10, answer(label)) for i, label in enumerate(labels)]
    return [it[:3] for it in [*found, steadier.finish()] if it]


REST = answer("a"), -5.0


def test_a_take_gives_one_event_from_its_best_window_three_tenths_of_a_window_later():
    take = (answer("b"), 1.0), (answer("a"), 4.0), (answer("b"), -1.0), (answer("b"), 2.0), (answer("b"), 1.0)
    assert spotted(REST, *take, (answer("b"), 3.0), *[REST] * 9) == [("a", 7, 5)]


def test_rest_and_background_give_no_event_however_confident():
    assert spotted(*[REST] * 9) == []
    assert spotted((answer("Background", "unknown"), 5.0), *[REST] * 9) == []


def test_takes_in_quick_succession_each_give_an_event_and_the_last_is_not_lost():
    windows = (answer("a"), 3.0), *[REST] * 5, (answer("b", "unknown"), 2.0)
    assert spotted(*windows) == [("a", 5, 3), ("unknown", 11, 7)]


def test_flicker_is_no_change_and_a_change_is_dated_from_its_first_window():
    assert steadied("aaabaacaaabbbbabb") == [(0, 100, "a"), (100, 170, "b")]


def test_a_state_ends_even_if_its_rivals_take_turns():
    assert [label for *_, label in steadied("aaabcbcb")] == ["a", "b"]


def test_overlapping_windows_count_for_their_hop():
    assert steadied("aaabbbaa", hop=25) == [(0, 27.5, "a")]


def test_the_state_is_known_from_the_first_window_and_forgotten_at_a_gap():
    steadier = Steadier(SIGNAL, 100)
    steadier.see(20, answer("a"))
    assert steadier.state == steadier.finish() == Event(20, 30, "a", pytest.approx(0.9))
    assert steadier.state is None
