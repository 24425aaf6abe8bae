"""HAPT, DSADS and WISDM as the UCI repository ships them: a zip file, or the folder that it unpacks to."""

import io
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from cila.errors import InputError
from cila.signal import DEFAULT_WINDOW, Segment, Signal
from cila_bench.download import Download
from cila_bench.sensors.recordings import Recordings

Files = dict[str, Callable[[], bytes]]  # By path. Calling one reads it.

_UCI = "https://archive.ics.uci.edu/static/public"
_CHANNELS = "ax", "ay", "az", "gx", "gy", "gz"

_HAPT_LABELS = "walking", "stairs-up", "stairs-down", "sitting", "standing", "lying"
_DSADS_LABELS = (
    "sitting", "standing", "lying-back", "lying-right", "stairs-up", "stairs-down", "elevator-still",
    "elevator-moving", "walking", "treadmill-flat", "treadmill-incline", "running", "stepper",
    "cross-trainer", "cycling-horizontal", "cycling-vertical", "rowing", "jumping", "basketball",
)  # fmt: skip
_WISDM_LABELS = {
    "A": "walking", "B": "jogging", "C": "stairs", "D": "sitting", "E": "standing", "F": "typing",
    "G": "teeth", "H": "soup", "I": "chips", "J": "pasta", "K": "drinking", "L": "sandwich", "M": "kicking",
    "O": "catch", "P": "dribbling", "Q": "writing", "R": "clapping", "S": "folding",
}  # fmt: skip
_WISDM_LEFT_OUT = {1629, 1637, 1638, 1639, 1640}  # The figures in the docs are on the other 46.
_WISDM_HZ = 20.0


def _hapt(files: Files, found: list[re.Match[str]]) -> Iterator[Segment]:
    """The six basic activities. A row of the labels is: experiment, person, activity, first and last line."""
    spans = _numbers(files[f"{found[0]['folder']}labels.txt"]).astype(int)
    for name in tqdm(found, "Reading", leave=False, disable=None):
        both = np.hstack([_numbers(files[name[0]]), _numbers(files[f"{name['folder']}gyro_{name['rest']}"])])
        for _, person, activity, first, last in spans[spans[:, 0] == int(name["experiment"])]:
            if activity <= len(_HAPT_LABELS):
                yield _segment(both[first - 1 : last], _HAPT_LABELS[activity - 1], person)


def _dsads(files: Files, found: list[re.Match[str]]) -> Iterator[Segment]:
    """The right arm's accelerometer and gyroscope. A person's five-second segments follow on unbroken."""
    segments = defaultdict(list)
    for name in tqdm(found, "Reading", leave=False, disable=None):
        segments[int(name["activity"]), int(name["person"])].append(_numbers(files[name[0]], ",")[:, 9:15])
    for (activity, person), parts in segments.items():
        yield _segment(np.concatenate(parts), _DSADS_LABELS[activity - 1], person)


def _wisdm(files: Files, found: list[re.Match[str]]) -> Iterator[Segment]:
    """The watch. Its two sensors keep their own times, so both are interpolated where they overlap."""
    for name in tqdm(found, "Reading", leave=False, disable=None):
        if (person := int(name["person"])) in _WISDM_LEFT_OUT:
            continue
        sensors = [
            _wisdm_rows(files[f"{name['folder']}{sensor}/data_{person}_{sensor}_watch.txt"]())
            for sensor in ("accel", "gyro")
        ]
        for code, label in _WISDM_LABELS.items():
            if all(code in sensor for sensor in sensors):
                both = [sensor[code] for sensor in sensors]
                start_ns, stop_ns = max(rows[0, 0] for rows in both), min(rows[-1, 0] for rows in both)
                times_ns = np.arange(start_ns, stop_ns, 1e9 / _WISDM_HZ)
                axes = [np.interp(times_ns, rows[:, 0], axis) for rows in both for axis in rows.T[1:]]
                yield _segment(np.column_stack(axes), label, person)


def _wisdm_rows(text: bytes) -> dict[str, NDArray[np.float64]]:
    """From lines of `person,activity,nanoseconds,x,y,z;` to each activity's numbers, in order of time."""
    lines = text.decode().replace(";", "").split()
    codes = np.array([line.split(",")[1] for line in lines])
    rows = np.loadtxt(lines, delimiter=",", usecols=range(2, 6), ndmin=2)
    order = rows[:, 0].argsort(stable=True)
    return {code: rows[order[codes[order] == code]] for code in set(codes.tolist())}


def _numbers(file: Callable[[], bytes], delimiter: str | None = None) -> NDArray[np.float64]:
    return np.loadtxt(io.BytesIO(file()), delimiter=delimiter, ndmin=2)


def _segment(samples: NDArray[np.float64], label: str, person: int) -> Segment:
    return Segment(samples.astype(np.float32), label, f"person{person}")


@dataclass(frozen=True)
class DataSet:
    download: Download  # With no checksum, since UCI publishes none. A zip's own show damage.
    rate_hz: float
    pattern: str  # Of the paths that `read` is handed.
    read: Callable[[Files, list[re.Match[str]]], Iterator[Segment]]


DATA_SETS = {
    "hapt": DataSet(
        Download(
            f"{_UCI}/341/smartphone+based+recognition+of+human+activities+and+postural+transitions.zip",
            None,
            "hapt.zip",
        ),
        50.0,
        r"(?P<folder>.*RawData/)acc_(?P<rest>exp(?P<experiment>\d+)_user\d+\.txt)",
        _hapt,
    ),
    "dsads": DataSet(
        Download(f"{_UCI}/256/daily+and+sports+activities.zip", None, "dsads.zip"),
        25.0,
        r".*/a(?P<activity>\d\d)/p(?P<person>\d)/s\d\d\.txt",
        _dsads,
    ),
    "wisdm": DataSet(
        Download(
            f"{_UCI}/507/wisdm+smartphone+and+smartwatch+activity+and+biometrics+dataset.zip",
            None,
            "wisdm.zip",
        ),
        _WISDM_HZ,
        r"(?P<folder>.*watch/)accel/data_(?P<person>\d+)_accel_watch\.txt",
        _wisdm,
    ),
}


def read_published(path: Path, window: int | None = None) -> Recordings | None:
    """None if `path` is neither a zip file nor laid out like any of the three."""
    is_zip, window = path.suffix == ".zip" and path.is_file(), window or DEFAULT_WINDOW
    try:
        files = _zipped(zipfile.ZipFile(io.BytesIO(path.read_bytes()))) if is_zip else _unpacked(path)
        for data_set in DATA_SETS.values():
            if found := [name for each in sorted(files) if (name := re.fullmatch(data_set.pattern, each))]:
                segments = [each for each in data_set.read(files, found) if len(each.samples) >= window]
                return Recordings(Signal(_CHANNELS, ("",) * 6, data_set.rate_hz, window), segments)
    except (zipfile.BadZipFile, zlib.error, ValueError, LookupError) as error:
        raise InputError(f"{path} is damaged or incomplete ({error}); fetch it again.") from error
    if is_zip:
        raise InputError(f"{path} is not HAPT, DSADS or WISDM; unpack it, and name the folder.")
    return None


def _unpacked(folder: Path) -> Files:
    return {each.absolute().as_posix(): each.read_bytes for each in folder.rglob("*.txt")}


def _zipped(archive: zipfile.ZipFile) -> Files:
    if "wisdm-dataset.zip" in archive.namelist():
        archive = zipfile.ZipFile(io.BytesIO(archive.read("wisdm-dataset.zip")))
    return {name: partial(archive.read, name) for name in archive.namelist()}
