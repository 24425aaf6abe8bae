"""The maths of sharing, the formats, and the commands that need no Flower."""

import socket
import zipfile
from pathlib import Path

import msgspec
import pytest
import torch
from cryptography import x509
from hypothesis import given
from hypothesis import strategies as st

import motions
from cila.errors import CilaError, InputError, StateError
from cila_bench.federation.dealing import deal
from cila_cli.main import main
from cila_edge.federation import flower, screening
from cila_edge.federation.coordinator import Coordinator
from cila_edge.federation.ledger import KEPT_VERSIONS, Ledger, Version
from cila_edge.federation.membership import Membership
from cila_edge.federation.messages import Labelled, Offer, Refusal, Reply, Request, decode, encode
from cila_edge.federation.packing import pack_classes, unpack_classes, unpack_global_model
from cila_edge.federation.round import shares
from cila_train.prototypes import Prototypes
from cila_train.sharing import Classes, carried, paired

SAMPLE = Path(__file__).parents[2] / "samples" / "federation-1.zip"


def classes_of(features, names):
    labels = list(dict.fromkeys(names))
    numbers = torch.tensor([labels.index(name) for name in names])
    return Classes.of(labels, Prototypes.of(features, numbers, torch.ones(len(names))))


@given(st.lists(st.sampled_from("abcd"), min_size=2, max_size=30), st.data())
def test_merged_prototypes_are_those_of_the_pooled_windows(names, data):
    features = torch.randn(len(names), 3, generator=torch.Generator().manual_seed(len(names)))
    cut = data.draw(st.integers(1, len(names) - 1))
    there = classes_of(features[cut:], [name.upper() for name in names[cut:]])
    merged = unpack_classes(pack_classes(classes_of(features[:cut], names[:cut]) + there))
    pooled = classes_of(features, names)
    assert [label.lower() for label in merged.labels] == list(pooled.labels)
    for part in "means", "counts", "covariance":
        assert torch.allclose(getattr(merged.prototypes, part), getattr(pooled.prototypes, part), atol=1e-5)


def test_carrying_from_sums_matches_carrying_from_windows():
    generator = torch.Generator().manual_seed(0)
    numbers = torch.arange(900) % 3
    before = torch.randn(900, 6, generator=generator) + 2 * torch.randn(3, 6, generator=generator)[numbers]
    after = torch.cat([before[:, :4], (before @ torch.randn(6, 2, generator=generator)).relu()], 1)
    absent = classes_of(torch.randn(50, 6, generator=generator) + 1, ["absent"] * 50)
    ours = carried(absent, Classes.of("abc", paired(before, after, numbers, 2))).prototypes
    exact = absent.prototypes.carried(before, after)
    assert (exact.means - absent.prototypes.means).norm() > 1
    assert torch.allclose(ours.means, exact.means, atol=0.1)
    assert torch.allclose(ours.covariance, exact.covariance, rtol=0.1, atol=0.1)


def test_one_site_cannot_claim_all_the_weight():
    assert screening.clipped([100, 300, 1e9]) == [100, 300, 1200]


@given(st.binary(max_size=40), st.lists(st.text(max_size=3), max_size=2))
def test_nonsense_is_refused_in_one_line(data, labels):
    with pytest.raises(CilaError):
        decode(data, Request)
    with pytest.raises(InputError):
        unpack_classes(Labelled(tuple(labels), data))


def test_later_formats_and_control_characters_are_refused():
    with pytest.raises(StateError, match="later Cila"):
        decode(msgspec.msgpack.encode({"format": 2, "body": {"type": "Poll"}}), Request)
    with pytest.raises(InputError):
        decode(encode(Refusal("\x1b[2J")), Reply)


def test_the_first_formats_open(tmp_path):
    zipfile.ZipFile(SAMPLE).extractall(tmp_path)
    status = (ledger := Ledger(tmp_path / "coordinator")).status()
    assert status.versions[0].labels == ["high", "low", "mid"] and status.sites["a"].offered == 1
    offer = decode((tmp_path / "offer").read_bytes(), Request)
    assert isinstance(offer, Offer) and unpack_global_model(offer.shared).classes.labels == ("high",)
    assert offer.shared.encoder == shares(ledger.current(), ["a"])["a"].encoder
    assert Membership.load(tmp_path / "a.site").site == "a"


def test_old_versions_go_and_a_number_is_taken_once(tmp_path):
    ledger = Ledger(tmp_path, create=True)
    for number in range(1, KEPT_VERSIONS + 3):
        assert ledger.publish(Version(number, 0, "first", motions.SIGNAL, b"", {}, {}))
    assert not ledger.publish(Version(number, 0, "second", motions.SIGNAL, b"", {}, {}))
    assert ledger.numbers() == list(range(3, number + 1)) and ledger.current().story == "first"


@pytest.mark.parametrize("filler", [b"\xff", b"\0", b""], ids=["0xFF", "zeros", "cut short"])
@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("address", 0),
        ("sightings", 0),
        ("authority.pem", 512),
        ("sites/a.pem", 0),
        ("versions/1", 0),
        ("versions/1", 2048),  # Within the encoder's weights, where any bytes would decode.
    ],
)
def test_a_damaged_sector_is_named(tmp_path, name, start, filler):
    (ledger := Ledger(tmp_path, create=True)).enrol("a", tmp_path / "a.site")
    ledger.publish(Version(1, 0, "first", motions.SIGNAL, b"weights" * 1000, {}, {}))
    ledger.site_statuses = {}
    data = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(
        data[:start] + filler * len(data[start : start + 512]) + data[start + 512 :]
    )
    with pytest.raises(StateError, match=f"{name} is damaged"):
        ledger = Ledger(tmp_path, create=True)
        ledger.status(), ledger.keys(), ledger.authority


@pytest.mark.parametrize("name", ["address", "authority.pem"])
def test_a_missing_file_that_sites_depend_on_is_not_made_anew(tmp_path, name):
    Ledger(tmp_path, create=True).enrol("a", tmp_path / "a.site")
    (tmp_path / name).unlink()
    with pytest.raises(StateError, match=f"{name}`? is missing"):
        Ledger(tmp_path, create=True).enrol("b", tmp_path / "b.site")
    assert not (tmp_path / name).exists()


def test_a_folder_with_someone_elses_versions_is_not_taken_over(tmp_path):
    (tmp_path / "versions").mkdir()
    with pytest.raises(StateError, match="name another folder"):
        Ledger(tmp_path, create=True)


def test_a_refused_enrolment_leaves_the_address_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(["coordinator", "enrol", "a"])
    before = Ledger("federation").address
    with pytest.raises(SystemExit, match="exists"):
        main(["coordinator", "enrol", "a", "--advertise", "localhost"])
    assert Ledger("federation").address == before


def test_the_certificate_names_an_enrolled_address_that_is_down_at_the_start(tmp_path, monkeypatch):
    with monkeypatch.context() as network:
        network.setattr("cila_edge.federation.ledger.host_names", lambda _: ("192.0.2.7",))
        Ledger(tmp_path, create=True).enrol("a", tmp_path / "a.site")
    with Coordinator.open(tmp_path):  # It listens on loopback.
        certificate = x509.load_pem_x509_certificate((tmp_path / "flower/server.pem").read_bytes())
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert "192.0.2.7" in map(str, names.get_values_for_type(x509.IPAddress))


def test_without_flower_the_way_to_add_it_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("CILA_FLOWER", str(tmp_path))
    with pytest.raises(CilaError, match=r"make federation.*pip install flwr=="):
        flower.interpreter()


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("coordinator enrol ../a", "cannot name a site"),
        ("coordinator enrol a", "a.site exists"),
        ("coordinator enrol b --advertise https://hub", "plain host name"),
        ("coordinator revoke b", "No site is called"),
        ("coordinator rollback", "no earlier version"),
        ("coordinator --federation elsewhere status", "holds no federation"),
        ("coordinator --port TAKEN", "Cannot listen"),
        ("gateway --join federation/address", "not a Cila site file"),
    ],
)
def test_mistakes_get_one_line(tmp_path, monkeypatch, words, complaint):
    monkeypatch.chdir(tmp_path)
    main(["coordinator", "enrol", "a"])
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit, match=complaint):
        main(words.replace("TAKEN", str(taken.getsockname()[1])).split())


def test_each_site_is_dealt_its_own_people_and_half_of_the_classes():
    segments = [motions.Segment(None, label, f"person{person}") for person in range(9) for label in "abcdefg"]
    hands = [[it for part in hand for it in part] for hand in deal(segments, 4, 3, seed=0)]
    people = [{it.source for it in hand} for hand in hands]
    assert sum(map(len, people)) == len(set().union(*people)) == 9
    assert [len({it.label for it in hand}) for hand in hands] == [4] * 4
    assert {it.label for hand in hands for it in hand} == set("abcdefg")
    with pytest.raises(InputError, match="2 to 9 sites"):
        deal(segments, 10, 3, seed=0)
