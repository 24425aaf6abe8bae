"""What a device and its gateway say to each other. docs/formats/messages.md has the reasons.

Any message may be lost, so each is complete in itself, and is repeated until it is answered.
"""

import math
import secrets
import sys
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct, field

from cila.energy import Basis, Cost
from cila.labels import MAX_LABEL_BYTES, spelled
from cila.signal import Floats, Signal

MAX_MESSAGE_BYTES = 128_000  # Hosted brokers stop at 128 KiB.
MAX_SAMPLE_BYTES = 96_000
MAX_UPLOAD_WINDOWS = 64
MAX_SIGNATURE_BYTES = 2048
MAX_ALERTS = MAX_UNFAMILIAR = 16  # In one heartbeat, as is the next.
MAX_COST_ROWS = 32
MAX_EVENTS = 8
MAX_SETTLE_S = 30 * 86_400
MAX_TAKES = 64  # In one `Label` for a board.
MAX_MANIFEST_BYTES = 1024
CHUNK_BYTES = 32_768
FIRST_COMMANDS = ("Label", "Undo", "Fetch")  # What a device understands if its heartbeat does not say.

Natural = Annotated[int, Meta(ge=0, le=2**63 - 1)]  # What SQLite can hold.
Finite = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
Name = Annotated[str, Meta(max_length=MAX_LABEL_BYTES)]
Reason = Annotated[str, Meta(max_length=400)]
Digest = Annotated[bytes, Meta(min_length=32, max_length=32)]
SignedManifest = Annotated[bytes, Meta(max_length=MAX_MANIFEST_BYTES)]  # See cila.release; empty for none.
Vector = Annotated[tuple[Finite, ...], Meta(max_length=1024)]
# The mean of several windows' fixed statistics, as little-endian float32. Empty if there are too many.
Signature = Annotated[bytes, Meta(max_length=MAX_SIGNATURE_BYTES)]
NormalState = Literal["none", "settling", "learned"]
SensorState = Literal["ok", "silent", "unplugged", "constant"]


def new_id() -> int:
    """An id for a session, a command or a lesson. It is never 0, and JavaScript can hold it exactly."""
    return 1 + secrets.randbelow(2**53 - 1)


class Span(Struct, frozen=True):
    """A segment, in seconds of signal since a session began. A session is one run of a runner."""

    session_id: Natural = field(name="epoch")
    start_s: Finite
    stop_s: Finite


class Samples(Struct, frozen=True):
    """Finite little-endian float32 values, one sample of every channel after another."""

    signal: Signal
    start_s: Finite
    data: Annotated[bytes, Meta(max_length=MAX_SAMPLE_BYTES)]

    def __post_init__(self) -> None:
        signal = self.signal
        if not 0 < len(signal.channels) == len(signal.units) or not 0 < signal.rate_hz < math.inf:
            raise ValueError("the signal needs channels, a unit for each, and a rate")
        if not np.isfinite(self.array).all():
            raise ValueError("a sample is not finite")

    @classmethod
    def of(cls, signal: Signal, start_s: float, samples: Floats) -> "Samples":
        return cls(signal, start_s, samples.astype("<f4", copy=False).tobytes())

    @property
    def array(self) -> Floats:
        """Shaped (time, channels)."""
        return np.frombuffer(self.data, "<f4").reshape(-1, len(self.signal.channels))


class Outline(Samples, frozen=True):
    """Samples that were `thinned` for drawing, so that a row stands for `step` of them."""

    step: Annotated[int, Meta(ge=1, le=2**31)] = 1

    @classmethod
    def at_step(cls, signal: Signal, start_s: float, samples: Floats, step: int) -> "Outline":
        return cls(signal, start_s, thinned(samples, step).astype("<f4", copy=False).tobytes(), step)


def thinned(samples: Floats, step: int) -> Floats:
    """About one in `step` of (time, channels): each run's lowest and highest, so that no spike is lost."""
    if step == 1:
        return samples
    starts = np.arange(0, len(samples), 2 * step)
    extremes = np.minimum.reduceat(samples, starts), np.maximum.reduceat(samples, starts)
    return np.stack(extremes, axis=1).reshape(-1, samples.shape[1])


class Window(Struct, frozen=True):
    """One window. Those of one labelled segment lie end to end, unless each is a gesture's or word's take."""

    sequence: Natural
    samples: Samples
    label: Name | None = None
    # Its lesson number: a `Label`'s id, or one that the device drew for a stream's bout.
    command: Natural = 0
    learned: bool | None = None  # Whether the device had a model to teach it to. Earlier devices do not say.

    def __post_init__(self) -> None:
        if not 0 < len(self.samples.array) == self.samples.signal.window:
            raise ValueError("the samples are not one window long")
        if self.label is not None:
            spelled(self.label)


class Trial(Struct, frozen=True):
    """How a candidate compares with the running snapshot on the same windows or takes, without lessons."""

    windows: Natural = 0
    known: Natural = 0  # The running snapshot named a class...
    kept: Natural = 0  # ...and the candidate named the same one, or one that is new in it.
    labelled: Natural = 0
    running_right: Natural = 0
    candidate_right: Natural = 0


class Update(Struct, frozen=True):
    """What has become of the release on offer, while it is not the running one."""

    release: SignedManifest
    stage: Literal["deferred", "fetching", "trial", "refused"]
    reason: Reason = ""
    trial: Trial | None = None


class Statistics(Struct, frozen=True):
    """A summary of several windows with the same nearest fleet class, so that none of them is revealed."""

    block: Natural  # Rises within a session. A block is resent until its heartbeat is answered.
    label: Name
    encoder_id: Annotated[str, Meta(max_length=128)]
    windows: Natural
    unknown: Natural
    distance: Finite  # Mean squared distance to the nearest prototype.
    mean: Vector  # Of the embeddings.
    signature: Signature = b""
    spread: Finite = 0.0  # The windows' mean distance from `signature`, as `cila.centres` measures it.


class Spent(Struct, frozen=True):
    """The total cost of one kind of operation under the running release, its own transfer included."""

    operation: Name
    count: Natural
    seconds: Finite
    bytes: Natural
    energy_mj: Finite
    basis: Basis


class CostRow(Struct, frozen=True):
    """What one lesson, transfer, trial or swap cost. It is repeated until `Orders.stored` has its id."""

    id: Natural
    operation: Name  # "lesson", "transfer", "trial" or "swap".
    release: Natural  # The counter of the release that it belongs to; 0 before the first.
    age_s: Finite  # From its end to this heartbeat.
    seconds: Finite
    bytes: Natural
    energy_mj: Finite
    basis: Basis
    windows: Natural = 0  # Of a lesson or a trial.
    # Of a lesson: "embedding", "head step" and "storing", as far as the engine can tell them apart.
    parts: Annotated[tuple[Cost, ...], Meta(max_length=4)] = ()

    def __post_init__(self) -> None:
        if not all(math.isfinite(part.seconds + part.energy_mj) for part in self.parts):
            raise ValueError("a part's cost is not finite")


class Alert(Struct, frozen=True):
    """A run of anomalous windows. It is repeated while it lasts, and then until `Orders.stored` has it."""

    id: Natural
    span: Span  # It grows while the alert lasts.
    peak: Finite  # The highest anomaly.
    age_s: Finite  # From its start to this heartbeat.
    ended: bool = False


class Unfamiliar(Struct, frozen=True):
    """A segment of anomalous or unknown windows, which the device holds until someone deals with it."""

    id: Natural
    span: Span  # It may grow, and may be of an earlier session.
    age_s: Finite  # From its start to this heartbeat.
    windows: Natural
    peak: Finite  # The highest anomaly.
    nearest: Name  # The class that most of its windows were nearest to.
    signature: Signature = b""
    spread: Finite = 0.0  # The windows' mean distance from `signature`, as `cila.centres` measures it.


class Occurrence(Struct, frozen=True):
    """A gesture, a word, or the beginning of a steady state."""

    span: Span
    label: Name
    confidence: Finite


class Guess(Struct, frozen=True):
    """The steady state, or the latest gesture or word."""

    label: Name
    nearest: Name
    confidence: Finite
    anomaly: Finite | None = None  # 1 or more is unlike what is normal. Earlier devices do not say.


class ForBoard(Struct, frozen=True):
    """What a board needs beside a release, since it can read neither Ed25519 nor ONNX."""

    signature: bytes  # From `cila.release.countersign`.
    order: bytes = b""  # For each of the model's channels, its place among the board's...
    problem: Reason = ""  # ...unless they do not suit it.


class Cut(Struct, frozen=True):
    """A take's window: its first sample held for `before`, then `count` samples, then the last one held."""

    start_s: Finite
    before: Natural
    count: Natural


class Takes(Struct, frozen=True):
    """The takes in a segment, which the gateway finds for a board."""

    kind: Name
    window: Natural
    cuts: Annotated[tuple[Cut, ...], Meta(max_length=MAX_TAKES)]


class Message(Struct, frozen=True, tag=True, omit_defaults=True):
    """Fields that a receiver does not know are ignored, so new ones can be added."""


class Heartbeat(Message, frozen=True):
    """A device's whole state. A private device leaves out its guess, events, alerts and segments."""

    beat: Natural
    recent: Span  # The signal that can still be fetched or labelled; it ends now.
    signal: Signal | None = None
    release: SignedManifest = b""  # The running one. A restored gateway learns the counter from it.
    update: Update | None = None
    guess: Guess | None = None  # There is none unless `sensor` is "ok".
    unknowns: Annotated[tuple[Span, ...], Meta(max_length=16)] = ()  # This session's spans of `unfamiliar`.
    statistics: Annotated[tuple[Statistics, ...], Meta(max_length=16)] = ()
    spent: Annotated[tuple[Spent, ...], Meta(max_length=16)] = ()
    windows: Natural = 0  # Classified under this release, in this session...
    unknown: Natural = 0  # ...and how many of them were unknown.
    waiting: Natural = 0  # Windows in the outbox.
    dropped: Natural = 0  # Windows that the outbox had no room for.
    trouble: Reason = ""  # Such as an unplugged sensor or a full disk.
    private: bool = False
    commands: Annotated[tuple[Name, ...], Meta(max_length=32)] = FIRST_COMMANDS  # The types it understands.
    alerts: Annotated[tuple[Alert, ...], Meta(max_length=MAX_ALERTS)] = ()
    unfamiliar: Annotated[tuple[Unfamiliar, ...], Meta(max_length=MAX_UNFAMILIAR)] = ()
    normal: NormalState = "none"
    settling_s: Finite = 0.0  # Seconds of signal that are still to be learned as normal.
    costs: Annotated[tuple[CostRow, ...], Meta(max_length=MAX_COST_ROWS)] = ()
    sensor: SensorState = "ok"
    silent_s: Finite = 0.0  # Since the last sample or, if none has come, since the runner started.
    ended: Reason = ""  # Why the runner is ending. Only its last heartbeat has this...
    failed: bool = False  # ...and this, if the reason is an error.
    events: Annotated[tuple[Occurrence, ...], Meta(max_length=MAX_EVENTS)] = ()  # The latest, oldest first.
    board: bool = False  # A microcontroller with no host, for which the gateway does what it can.


class Upload(Message, frozen=True):
    """The oldest windows in the outbox, by rising sequence. The next upload waits for this one's `Ack`."""

    session_id: Natural = field(name="epoch")
    windows: Annotated[tuple[Window, ...], Meta(min_length=1, max_length=MAX_UPLOAD_WINDOWS)]


class Want(Message, frozen=True):
    """Asks for the `Chunk` at `offset` of a release's part."""

    digest: Digest
    offset: Natural
    size: Annotated[int, Meta(ge=1, le=CHUNK_BYTES)] = CHUNK_BYTES  # At most. Earlier gateways ignore this.


class Done(Message, frozen=True):
    """The answer to a command, and to each repeat of it. An `error` means that it will never be applied."""

    command: Natural
    error: Reason = ""
    windows: Natural = 0  # How many a `Label` or a `MarkNormal` took.
    samples: Samples | None = None  # What a `Fetch` asked for.
    learned: bool | None = None  # Whether a `Label` is in use on the device. Earlier devices do not say.
    outline: Outline | None = None  # In place of `samples`, if the `Fetch` asked for one.


class Hello(Message, frozen=True):
    """Tells a device the gateway's nonce. `Channel` writes it."""


class Orders(Message, frozen=True):
    """What a device should be doing: the answer to each heartbeat, also sent unasked when it changes."""

    beat: Natural = 0  # The heartbeat answered.
    release: SignedManifest = b""
    trial: bool = False  # Run `release` in shadow only.
    sample_every: Natural = 0  # Also upload one in so many unlabelled windows; 0 for none.
    # The ids of that heartbeat's cost rows and ended alerts, once the gateway has committed them.
    stored: Annotated[tuple[Natural, ...], Meta(max_length=MAX_ALERTS + MAX_COST_ROWS)] = ()
    kind: Name = ""  # "gesture" or "keyword" tells a device with no model to cut its labels into takes.
    board: ForBoard | None = None


class Ack(Message, frozen=True):
    """The gateway has durably dealt with every window of the session up to `sequence`."""

    session_id: Natural = field(name="epoch")
    sequence: Natural
    problem: Reason = ""  # Why the gateway, which has kept these windows, cannot learn from some of them.


class Chunk(Message, frozen=True):
    digest: Digest
    offset: Natural
    data: Annotated[bytes, Meta(min_length=1, max_length=CHUNK_BYTES)]


class Label(Message, frozen=True):
    """Teach the device this segment, and upload its windows."""

    command: Natural
    span: Span
    label: Name
    key: Natural = 0  # For a board, as is the next: the label's `cila.microcontroller.class_key`.
    takes: Takes | None = None


class Undo(Message, frozen=True):
    """Forget the lesson numbered `target`: a `Label` command, or a bout of the stream's label column."""

    command: Natural
    target: Natural


class Fetch(Message, frozen=True):
    """Show this segment, or as much of its end as fits in a message."""

    command: Natural
    span: Span
    outline: bool = False  # Thin it until all of it fits. Earlier devices ignore this.


class MarkNormal(Message, frozen=True):
    """Add this segment to the device's own normal. Nothing is uploaded."""

    command: Natural
    span: Span


class Dismiss(Message, frozen=True):
    """Stop offering what is unfamiliar within this segment, and learn nothing from it."""

    command: Natural
    span: Span


class Settle(Message, frozen=True):
    """Add the next `seconds` of signal to the device's own normal. 0 ends a settling period early."""

    command: Natural
    seconds: Annotated[float, Meta(ge=0, le=MAX_SETTLE_S)]


class ForgetNormal(Message, frozen=True):
    """Forget the device's own normal, and stop settling."""

    command: Natural


class Relabel(Message, frozen=True):
    """Rename a class in the device's lessons and outbox. A known `new` merges the two; None removes `old`."""

    command: Natural
    old: Name
    new: Name | None = None
    old_key: Natural = 0  # For a board, as in `Label`.
    new_key: Natural = 0


Command = Label | Undo | Fetch | MarkNormal | Dismiss | Settle | ForgetNormal | Relabel
Up = Heartbeat | Upload | Want | Done
Down = Hello | Orders | Ack | Chunk | Command
