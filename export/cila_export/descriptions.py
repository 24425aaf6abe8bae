"""What a snapshot, a state or a head holds, for `cila inspect`. None of it needs torch."""

from collections import Counter
from pathlib import Path

from cila.head_file import StoredHead
from cila.signal import Signal
from cila.snapshot import Snapshot
from cila_export import history, stored

Description = dict[str, object]


def describe(path: Path) -> Description | None:
    """None if `path` is none of the three, as a recording is."""
    if path.is_dir():
        return _state(path) if stored.exists(path) else None
    if path.name == stored.FILE_NAME:
        return _state(path.parent)
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(16)
    if path.suffix.lower() == ".onnx" or Snapshot.begins(start):
        return {"type": "snapshot"} | _snapshot(Snapshot.load(path))
    # A head is a MessagePack map whose first key is its format.
    return _head(path) if path.suffix == ".head" or start[1:].startswith(b"\xa6format") else None


def _signal(signal: Signal) -> Description:
    return {
        "kind": signal.kind,
        "channels": signal.channels,
        "units": signal.units,
        "rate_hz": signal.rate_hz,
        "window": signal.window,
        "window_s": round(signal.window / signal.rate_hz, 4),
    }


def _snapshot(snapshot: Snapshot) -> Description:
    metadata = snapshot.metadata
    return _signal(metadata.signal) | {
        "labels": metadata.labels,
        "snapshot_bytes": len(snapshot.data),
        "encoder_id": metadata.encoder_id,
        "options": {name: value for name, value in vars(metadata.options).items() if value},
    }


def _state(folder: Path) -> Description:
    header, arrays, snapshot = stored.read(folder)
    return (
        {"type": "state", "format": header.format}
        | _snapshot(snapshot)
        | _signal(header.signal)
        | {
            "increments": int(arrays["increments"]),
            "replay_windows": len(arrays.get("replay.classes", ())),
            "most_replay_windows": header.settings.replay_windows,
            "last_step": header.notes.description,
            "steps_to_undo": history.steps_to_undo(folder),
        }
    )


def _head(path: Path) -> Description:
    head = StoredHead.read(path)
    lessons = Counter(lesson.label for lesson in head.lessons)
    return (
        {"type": "head"}
        | _signal(head.signal)
        | {
            "labels": list(lessons),
            "lessons": dict(lessons),
            "normal_windows": round(sum(head.normal.counts)) if head.normal else 0,
        }
    )
