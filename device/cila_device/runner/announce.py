"""Predictions as plain JSON for other software, and the notice by which Home Assistant finds them."""

import msgspec

from cila.head import Prediction
from cila.identity import Enrolment

_EXPIRES_S = 120


def plain(prediction: Prediction, is_alerting: bool) -> bytes:
    return msgspec.json.encode(
        {
            "label": prediction.label,
            "nearest": prediction.nearest,
            "confidence": round(float(prediction.confidence), 3),
            # Rounded down, so that a score just under the threshold does not seem to reach it.
            "anomaly": int(prediction.anomaly * 1000) / 1000,
            "alert": is_alerting,
        }
    )


def discovery(enrolment: Enrolment) -> bytes:
    """A device with three sensors and a binary sensor, in Home Assistant's abbreviated keys."""
    identifier = f"cila_{enrolment.topics.fleet}_{enrolment.device}"

    def sensor(name: str, value: str, **more: str) -> dict[str, object]:
        return {
            "p": "sensor",
            "name": name.capitalize(),
            "unique_id": f"{identifier}_{name}",
            "value_template": f"{{{{ {value} }}}}",
            "expire_after": _EXPIRES_S,
            **more,
        }

    return msgspec.json.encode(
        {
            "dev": {"ids": [identifier], "name": enrolment.device},
            "o": {"name": "Cila"},
            "state_topic": enrolment.topics.predictions(enrolment.device),
            "cmps": {
                "activity": sensor("activity", "value_json.label"),
                "confidence": sensor(
                    "confidence", "(100 * value_json.confidence) | round", unit_of_measurement="%"
                ),
                "anomaly": sensor("anomaly", "value_json.anomaly", state_class="measurement"),
                "alert": sensor(
                    "alert", "'ON' if value_json.alert else 'OFF'", p="binary_sensor", device_class="problem"
                ),
            },
        }
    )
