"""What a device's owner may choose. `cila run --print-config` shows these as TOML."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from cila.messages import MAX_SETTLE_S


@dataclass(frozen=True)
class Settings:
    hop: Annotated[
        int,
        Meta(
            ge=0, description="Samples between predictions; 0 for a window, or less for gestures and words."
        ),
    ] = 0
    settle_s: Annotated[
        float,
        Meta(
            ge=0,
            le=MAX_SETTLE_S,
            description="A device with no normal of its own learns one from so many seconds of signal.",
        ),
    ] = 0.0
    sensitivity: Annotated[
        float, Meta(gt=0, lt=1e12, description="Multiplies every anomaly, so more than 1 flags more windows.")
    ] = 1.0
    private: Annotated[
        bool,
        Meta(description="Send the gateway health and statistics alone: no window, prediction or alert."),
    ] = False
    announce: Annotated[
        bool,
        Meta(description="Also publish predictions and events as JSON, with Home Assistant's discovery."),
    ] = False
    update_when: Annotated[
        Literal["always", "charging", "idle"],
        Meta(description='When to fetch and swap in a release: "always", "charging" or "idle".'),
    ] = "always"
    idle_labels: Annotated[
        tuple[str, ...],
        Meta(description="The device is idle while it predicts one of these, or its sensor is silent."),
    ] = ("idle", "still")
    recent_s: Annotated[
        float,
        Meta(
            gt=0,
            le=86_400,
            description="Seconds of signal held in memory, to label or view (16 MB; 4 of sound).",
        ),
    ] = 600.0
    outbox_mb: Annotated[
        float,
        Meta(
            gt=0,
            le=1e6,
            description="Room for windows that the gateway does not have yet. Then new ones are dropped.",
        ),
    ] = 64.0
    heartbeat_s: Annotated[float, Meta(gt=0, le=3600, description="Seconds between heartbeats.")] = 5.0
    linger_s: Annotated[
        float,
        Meta(ge=0, description="How long a file or pipe waits for the gateway to take its windows."),
    ] = 20.0

    def __post_init__(self) -> None:
        if self.private and self.announce:
            raise ValueError("a private device cannot announce its predictions; turn one of the two off")
