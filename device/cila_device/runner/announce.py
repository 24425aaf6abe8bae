"""Predictions and events as plain JSON, and the notice by which Home Assistant finds them."""

from collections.abc import Sequence

import msgspec

from cila.events import Event
from cila.head import Prediction
from cila.identity import Enrolment
from cila.kinds import TAKE_KINDS

_EXPIRES_S = 120


def plain(prediction: Prediction, state: str | None, is_alerting: bool) -> bytes:
    return msgspec.json.encode(
        {
            "label": prediction.label,
            "nearest": prediction.nearest,
            "confidence": round(float(prediction.confidence), 3),
            # Rounded down, so that a score just under the threshold does not seem to reach it.
            "anomaly": int(prediction.anomaly * 1000) / 1000,
            "alert": is_alerting,
            "state": state,
        }
    )


def plain_event(event: Event) -> bytes:
    """Home Assistant wants the label as `event_type`, and keeps the other keys as attributes."""
    numbers = {key: round(float(getattr(event, key)), 3) for key in ("start_s", "end_s", "confidence")}
    return msgspec.json.encode({"event_type": event.label, **numbers})


def discovery(enrolment: Enrolment, kind: str, labels: Sequence[str]) -> bytes:
    """In Home Assistant's abbreviated keys. It drops any event whose label is not among `labels`."""
    identifier = f"cila_{enrolment.topics.fleet}_{enrolment.device}"

    def entity(platform: str, name: str, **more: object) -> dict[str, object]:
        return {"p": platform, "name": name.capitalize(), "unique_id": f"{identifier}_{name}", **more}

    def sensor(name: str, value: str, platform: str = "sensor", **more: str) -> dict[str, object]:
        return entity(platform, name, value_template=f"{{{{ {value} }}}}", expire_after=_EXPIRES_S, **more)

    if kind in TAKE_KINDS:
        topic = enrolment.topics.events(enrolment.device)
        components = {kind: entity("event", kind, event_types=labels)}
    else:
        topic = enrolment.topics.predictions(enrolment.device)
        components = {
            "activity": sensor("activity", "value_json.state"),
            "confidence": sensor(
                "confidence", "(100 * value_json.confidence) | round", unit_of_measurement="%"
            ),
            "anomaly": sensor("anomaly", "value_json.anomaly", state_class="measurement"),
            "alert": sensor(
                "alert", "'ON' if value_json.alert else 'OFF'", "binary_sensor", device_class="problem"
            ),
        }
    device = {"ids": [identifier], "name": enrolment.device}
    return msgspec.json.encode(
        {"dev": device, "o": {"name": "Cila"}, "state_topic": topic, "cmps": components}
    )
