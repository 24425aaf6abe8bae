"""A device's operations, through the code that the runner uses. None of this needs torch."""

import itertools
from pathlib import Path

import numpy as np

from cila import release
from cila.channel import Refused, to_device, to_gateway
from cila.head import Head
from cila.identity import new_secret
from cila.messages import CHUNK_BYTES, Chunk, Want
from cila.snapshot import Snapshot
from cila_bench.device.timing import Work
from cila_device.engine import HeadEngine

BATCH, LESSONS_PER_CLASS = 32, 5


def operations(snapshot: Snapshot, folder: Path) -> dict[str, tuple[Work, int]]:
    """Each with its bytes, on a head that was taught every class, since that is the slowest."""
    signal, labels = snapshot.metadata.signal, snapshot.metadata.labels
    windows = np.random.default_rng(0).standard_normal(
        (BATCH, len(signal.channels), signal.window), np.float32
    )
    window, embeddings = windows[:1], snapshot.embed(windows)
    head = Head(snapshot)
    for label in labels:
        head.teach(windows[:LESSONS_PER_CLASS], label)
    head.save(folder / "head")
    engine, learner = HeadEngine(folder / "head"), HeadEngine(folder / "head")
    engine.install(snapshot, None)
    learner.install(snapshot, None)
    lessons, keys = itertools.cycle(zip(embeddings, itertools.cycle(labels))), map(str, itertools.count())

    def update() -> None:
        learner.teach(window, labels[0], 1, next(keys))
        learner.store()

    return {
        "network": (lambda: snapshot.embed(window), window.nbytes),
        "inference": (lambda: engine.classify(window), window.nbytes),
        f"inference_of_{BATCH}": (lambda: engine.classify(windows), windows.nbytes),
        "head_step": (lambda: head.update(*next(lessons)), embeddings[0].nbytes),
        "update": (update, window.nbytes),
        "transfer": (_transfer(snapshot.data), len(snapshot.data)),
        "swap": (lambda: engine.install(Snapshot(snapshot.data), None), len(snapshot.data)),
    }


def _transfer(data: bytes) -> Work:
    """Both ends' share of a transfer, without the network: signature, authenticated chunks and digest."""
    key, secret = release.new_signing_key(), new_secret()
    public_key, signed = release.public_key(key), release.sign(key, 1, data)
    gateway, device = to_device(secret), to_gateway(secret)
    try:
        gateway.open(device.seal(Want(bytes(32), 0)))
    except Refused as stale:
        device.open(stale.greeting)

    def transfer() -> bool:
        part, pieces = release.verify(public_key, signed).snapshot, []
        for offset in range(0, part.size, CHUNK_BYTES):
            gateway.open(device.seal(Want(part.digest, offset)))
            chunk = device.open(gateway.seal(Chunk(part.digest, offset, data[offset : offset + CHUNK_BYTES])))
            assert isinstance(chunk, Chunk)
            pieces.append(chunk.data)
        return release.Part.of(b"".join(pieces)) == part

    return transfer
