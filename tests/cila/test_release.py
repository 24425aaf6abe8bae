from pathlib import Path

import pytest

from cila.errors import InputError, StateError
from cila.identity import Enrolment, device_name
from cila.release import Part, new_signing_key, public_key, sign, verify

SAMPLES = Path(__file__).parents[1] / "samples/wire"
KEY = bytes(range(32))


def test_the_stored_enrolment_verifies_the_stored_release():
    enrolment = Enrolment.load(SAMPLES / "enrolment-1.json")
    manifest = verify(enrolment.release_key, (SAMPLES / "release-1.bin").read_bytes())
    assert (manifest.counter, manifest.snapshot, manifest.image) == (3, Part.of(b"model"), Part.of(b"image"))
    assert enrolment.topics.up(enrolment.device) == f"cila/{manifest.fleet}/up/wrist"


def test_no_byte_of_a_release_can_change():
    signed = sign(KEY, 3, b"model", b"image")
    for index in range(len(signed)):
        with pytest.raises(StateError):
            verify(public_key(KEY), signed[:index] + bytes([signed[index] ^ 1]) + signed[index + 1 :])


def test_another_fleets_release_is_foreign():
    with pytest.raises(StateError, match="foreign"):
        verify(public_key(KEY), sign(new_signing_key(), 3, b"model"))


def test_an_enrolment_is_private_and_keeps_its_secrets_out_of_logs(tmp_path):
    enrolment = Enrolment.load(SAMPLES / "enrolment-1.json")
    enrolment.save(tmp_path / "wrist.json")
    assert (tmp_path / "wrist.json").stat().st_mode & 0o077 == 0
    assert Enrolment.load(tmp_path / "wrist.json") == enrolment
    assert enrolment.broker.password not in repr(enrolment)
    assert repr(enrolment.secret) not in repr(enrolment)


def test_an_enrolment_replaces_only_an_enrolment(tmp_path):
    enrolment = Enrolment.load(SAMPLES / "enrolment-1.json")
    for _ in range(2):
        enrolment.save(tmp_path / "wrist.json")
    (path := tmp_path / "walk.csv").write_text("x\n1\n")
    with pytest.raises(InputError, match="choose another name"):
        enrolment.save(path)
    assert path.read_text() == "x\n1\n"


def test_a_wrong_or_newer_enrolment_says_what_to_do(tmp_path):
    (path := tmp_path / "wrist.json").write_bytes(b"\xff{")
    with pytest.raises(StateError, match="fleet enrol"):
        Enrolment.load(path)
    path.write_text('{"format": 2, "fields": "of its own"}')
    with pytest.raises(StateError, match="upgrade"):
        Enrolment.load(path)


@pytest.mark.parametrize("name", ["", "a/b", "+", "#", "..", "-a", "a b", "a\n", "é", "a" * 64])
def test_a_device_name_cannot_leave_its_topic(name):
    with pytest.raises(InputError):
        device_name(name)
