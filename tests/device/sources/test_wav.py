"""WAV on a pipe, as a recorder writes it."""

import io
import os

import numpy as np
import pytest
import soundfile

from cila.errors import InputError
from cila_device.sources import open_source, record
from cila_device.sources.wav import WavDecoder

SOUND = np.random.default_rng(0).uniform(-0.9, 0.9, (4000, 2)).astype(np.float32)


def wav(subtype="PCM_16", container="WAV", length=b"\0\0\0\x80"):
    """With the length that `arecord` gives, or another that is wrong."""
    soundfile.write(file := io.BytesIO(), SOUND, 16_000, subtype, format=container)
    header, _, rest = file.getvalue().partition(b"data")
    return header + b"data" + length + rest[4:], file.getvalue()


@pytest.mark.parametrize("container", ["WAV", "WAVEX"])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_pieces_of_any_size_decode_as_the_whole_file_does(subtype, container):
    data, whole = wav(subtype, container, length=bytes(4))
    decoder = WavDecoder("pipe")
    parts = [decoder.push(data[start : start + 37]) for start in range(0, len(data), 37)]
    expected = soundfile.read(io.BytesIO(whole))[0]
    np.testing.assert_allclose(np.vstack([part for part in parts if len(part)]), expected, atol=1e-6)


@pytest.mark.parametrize(
    "data", [wav("ULAW")[0], b"RIFF....WAVEdata....", b"RIFF....WAVEjunk\xff\xff\xff\xff"]
)
def test_what_cannot_be_read_names_the_way_out(data):
    with pytest.raises(InputError, match="arecord -f S16_LE"):
        WavDecoder("pipe").push(data)


def test_it_is_recorded_while_the_pipe_is_still_open(tmp_path):
    os.mkfifo(pipe := tmp_path / "microphone")
    with open_source(pipe) as source, pipe.open("wb", buffering=0) as recorder:
        recorder.write(wav()[0])
        path = record(source, "yes", tmp_path, seconds=0.25)
    samples, rate_hz = soundfile.read(path)
    assert (path.name, rate_hz) == ("yes.001.wav", 16_000)
    np.testing.assert_allclose(samples, SOUND.mean(1), atol=1e-4)
