"""Rounds between a real coordinator and real gateways, whose messages the tests can spoil or lose."""

from dataclasses import replace

import pytest
import torch
from msgspec.structs import replace as amended

import motions
from cila.errors import InputError
from cila_edge.federation.messages import Described, Reply, Standing, Trained, Vote, decode
from cila_edge.federation.packing import unpack, unpack_classes
from cila_edge.federation.site import join
from cila_export import calibrate, sharing
from federations import Federation, spoiled

FOUR = "still", "walk", "shake", "wave"


@pytest.fixture(scope="module", autouse=True)
def quick_exports():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(calibrate, "CALIBRATION_VIEWS", 200)
        yield


@pytest.fixture(scope="module")
def founded(tmp_path_factory):
    """Three sites with unrelated encoders, after their first round. Only `c` has seen a wave."""
    federation = Federation(tmp_path_factory.mktemp("federation"))
    for name, labels in ("a", ["still", "walk"]), ("b", ["shake", "Walk"]), ("c", ["wave"]):
        federation.add(name, labels)
    federation.step()
    return federation


@pytest.fixture(scope="module")
def taught(founded, tmp_path_factory):
    (federation := Federation(tmp_path_factory.mktemp("taught") / "federation", founded)).teach("a", "spin")
    return federation


@pytest.fixture
def settled(founded, tmp_path):
    return Federation(tmp_path / "settled", founded)


@pytest.fixture
def federation(taught, tmp_path):
    """With a round due, since `a` has been taught to spin."""
    return Federation(tmp_path / "federation", taught)


def counts(version):
    parts = {site: unpack_classes(it.classes) for site, it in version.contributions.items()}
    return {
        site: dict(zip(it.labels, it.prototypes.counts.tolist(), strict=True)) for site, it in parts.items()
    }


def test_a_class_from_one_site_is_recognised_at_all(founded):
    assert all(founded.recognises(site, *FOUR) for site in "abc")
    assert founded.state("a").labels == FOUR  # "Walk" and "walk" have met.


def test_no_window_leaves_a_site(founded):
    sent = b"".join(founded.sent)
    window = motions.windows("wave", 10, 3)[0]
    assert window.shape == founded.state("c").remembered()[0].samples.T.shape
    assert window[0, :2].tobytes() not in sent and window[:2, 0].tobytes() not in sent
    assert not any("replay" in name for name in unpack(founded.ledger.current().encoder))


def test_with_no_new_lesson_there_is_no_round(settled):
    assert settled.step() is None
    assert {it.finding for it in settled.ledger.status().sites.values()} == {"released"}


def test_a_lesson_spreads_encoders_are_averaged_and_nothing_counts_twice(federation):
    first, trained = federation.ledger.current(), []
    start = unpack(first.encoder)
    assert all(
        it.equal(start[name]) for name, it in federation.state("a").learner.encoder.state_dict().items()
    )
    assert federation.recognises("a", *FOUR, "spin")

    federation.meddle = dict.fromkeys(
        "abc", lambda it: (isinstance(it, Trained) and trained.append(it)) or it
    )
    second = federation.step()
    assert federation.recognises("c", *FOUR, "spin")
    before, after = counts(first), counts(second)
    assert after["a"].pop("spin") and after == before
    name, shared = "blocks.0.0.weight", unpack(second.encoder)
    mean = sum(unpack(it.encoder)[name] * it.windows for it in trained) / sum(it.windows for it in trained)
    assert torch.allclose(shared[name], mean, atol=1e-6) and not shared[name].equal(start[name])
    assert shared["frontend.floor"].equal(start["frontend.floor"])


def test_a_site_lost_in_mid_round_keeps_its_classes_and_catches_up(settled):
    settled.teach("c", "spin")
    settled.meddle["c"] = lambda it: it if isinstance(it, Standing | Trained) else None
    first, second = settled.ledger.current(), settled.step()
    assert second.encoder == first.encoder and second.contributions["c"] == first.contributions["c"]
    assert settled.recognises("a", *FOUR) and "spin" not in settled.labels("a")
    settled.meddle.clear()
    settled.step()
    assert settled.recognises("a", *FOUR, "spin")


def test_a_site_that_every_round_brings_down_does_not_cause_them_for_ever(federation):
    federation.meddle = dict.fromkeys("abc", lambda it: it if isinstance(it, Standing) else None)
    for _ in range(3):
        federation.step()
    assert sum(isinstance(decode(it, Reply), Trained) for it in federation.sent) == 2 * 3


def test_a_lost_sites_prototypes_follow_the_encoder_if_others_hold_its_classes(settled):
    settled.teach("b", "wave")
    settled.meddle["c"] = lambda it: it if isinstance(it, Standing | Trained) else None
    first, second = settled.ledger.current(), settled.coordinator.step()
    assert second.story.startswith("Encoders of a, b, c; prototypes from a, b, and earlier ones from c.")
    truth = sharing.described(settled.state("c"), unpack(second.encoder))[0].prototypes.means
    stale, moved = (unpack_classes(it.contributions["c"].classes).prototypes.means for it in (first, second))
    assert (moved - truth).norm() < (stale - truth).norm() / 3


def test_a_late_site_joins_and_those_that_cannot_are_told_why(settled):
    settled.add("late", ["spin"])
    settled.add("empty", [])
    settled.add("faster", ["walk"], signal=replace(motions.SIGNAL, rate_hz=100.0))
    settled.add("forgetful", ["walk"], replay_windows=0)
    assert set(settled.step().contributions) == {"a", "b", "c", "late"}
    assert settled.recognises("late", *FOUR) and settled.recognises("b", "spin")
    assert "once it has a model" in settled.trouble("empty")
    assert "instead of 50 Hz" in settled.trouble("faster")
    assert "no replay windows" in settled.trouble("forgetful")
    assert settled.labels("forgetful") == {"walk"} and settled.step() is None


def scaled(factor, part=""):
    return lambda name, it: it * factor if it.is_floating_point() and part in name else it


@pytest.mark.parametrize(
    ("meddle", "trouble"),
    [
        (spoiled(Trained, scaled(torch.nan, "blocks.1")), "NaN"),
        (spoiled(Trained, scaled(1000)), "outlier"),
        (spoiled(Trained, scaled(-1, "0.weight")), "as far as the others'"),
        (spoiled(Described, scaled(torch.nan, "means")), "NaN"),
        (spoiled(Described, scaled(1000)), "outlier"),
        (spoiled(Described, scaled(-1, "covariance")), "negative variance"),
        (lambda it: b"\xc1" if isinstance(it, Described) else it, "damaged"),
    ],
)
def test_a_faulty_site_does_not_spoil_the_round(federation, meddle, trouble):
    federation.meddle["c"] = meddle
    federation.coordinator.step()
    federation.gateways["b"].work()
    assert federation.recognises("b", *FOUR, "spin")
    assert trouble in federation.trouble("c")


def swapping(federation):
    """Meddling that sends `a`'s two classes under each other's names, with far more windows."""

    def meddle(reply):
        if not isinstance(reply, Described):
            return reply
        replies = (decode(it, Reply) for it in reversed(federation.sent))
        theirs = next(it for it in replies if isinstance(it, Described) and "still" in it.classes.labels)
        theirs = amended(theirs, classes=amended(theirs.classes, labels=("walk", "still", "spin")))
        return spoiled(Described, scaled(1000, "counts"))(theirs)

    return meddle


def test_validation_finds_a_site_whose_prototypes_only_look_sound(federation):
    federation.meddle["c"] = swapping(federation)
    assert "earlier ones from c" in federation.step().story
    assert "only without it" in federation.trouble("c") and not federation.trouble("a")
    assert federation.recognises("b", *FOUR, "spin")


def test_a_gateway_applies_its_own_gate_whatever_the_coordinator_was_told(federation):
    federation.meddle = dict.fromkeys(
        "ab", lambda it: Vote("", it.unknown_threshold) if isinstance(it, Vote) else it
    )
    federation.meddle["c"] = swapping(federation)
    running = federation.gateways["a"].snapshot().data
    assert federation.step().number == 2
    assert federation.gateways["a"].snapshot().data == running
    [held] = (fleet := federation.fleet("a")).quarantine()
    assert "Recall of 'still' falls" in held.model.reason

    federation.step()
    assert federation.ledger.status().sites["a"].finding.startswith("rejected")
    fleet.overrule(held.model.id)
    federation.gateways["a"].work()
    assert "wave" not in federation.labels("a") and not fleet.quarantine()


def test_a_site_that_objects_votes_again_under_the_threshold_that_it_would_run(federation):
    wide = 1.5 * federation.gateways["c"].snapshot().metadata.unknown_threshold

    def needs_room(reply):
        is_tight = isinstance(reply, Vote) and reply.unknown_threshold < wide
        return Vote("Too much is unknown.", reply.unknown_threshold) if is_tight else reply

    federation.meddle = dict.fromkeys("ab", needs_room)
    federation.meddle["c"] = lambda it: Vote("", wide) if isinstance(it, Vote) else it
    version = federation.coordinator.step()
    assert version.story.endswith("Passed by 3 of 3 gates.")
    assert version.contributions["a"].unknown_threshold < wide  # Or no threshold could ever fall.


def test_a_rollback_reaches_the_sites_and_stays(federation):
    with pytest.raises(InputError, match="no earlier version"):
        federation.ledger.rollback()
    federation.step()
    assert federation.ledger.rollback().number == 3
    assert federation.step() is None
    assert federation.labels("b") == set(FOUR) and federation.recognises("b", *FOUR)
    assert federation.recognises("a", "spin")  # What a site was taught stays its own.


def test_a_revoked_site_loses_its_classes_everywhere(settled):
    settled.ledger.revoke("c")
    assert set(settled.step().contributions) == {"a", "b"}
    assert settled.labels("a") == {"still", "walk", "shake"} and settled.step() is None
    assert set(settled.ledger.rollback().contributions) == {"a", "b"}


def test_a_withdrawn_label_goes_everywhere_and_borrowed_classes_stay(settled):
    settled.teach("c", "spin")
    settled.step()
    (fleet := settled.fleet("c")).withdraw(fleet.batches()[0].id)
    settled.gateways["c"].work()
    assert settled.labels("c") == set(FOUR) and settled.recognises("c", *FOUR)
    settled.step()
    assert settled.labels("a") == set(FOUR)


def test_an_edit_goes_everywhere_unless_another_site_has_taught_the_old_name(settled):
    classes = settled.fleet("a").classes
    classes.rename("still", "rest"), classes.rename("walk", "stroll")
    settled.gateways["a"].work()
    assert settled.labels("a") == {"rest", "stroll", "shake", "wave"}
    settled.step()
    assert settled.labels("b") == {"rest", "stroll", "walk", "shake", "wave"} == settled.labels("a")


def test_a_gateway_that_leaves_trains_alone_and_keeps_what_it_borrowed(settled):
    join(settled.folder / "a", None)
    before = settled.state("a").learner.encoder.blocks[0][0].weight
    settled.teach("a", "spin")
    assert not settled.state("a").learner.encoder.blocks[0][0].weight.equal(before)
    assert settled.recognises("a", *FOUR, "spin")
