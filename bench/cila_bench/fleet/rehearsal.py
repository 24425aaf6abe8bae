"""The scenes of `cila bench fleet`, in order, and the figures that each gives."""

import itertools
import logging
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from cila.errors import CilaError
from cila_bench.fleet import motion
from cila_bench.fleet.crowd import Order
from cila_bench.fleet.faults import FAULTS
from cila_bench.fleet.stage import Stage, resident_mb

log = logging.getLogger(__name__)

Figures = dict[str, Any]
_SETTLE_S = 180
_RUNNER_WINDOWS = 300  # More than a runner's ten minutes of recent signal.
_NEVER = (
    *("windows_lost", "windows_duplicated", "alerts_lost", "alerts_duplicated", "events_duplicated"),
    *("devices_behind", "devices_out_of_date"),
)


@dataclass(frozen=True)
class Plan:
    devices: int = 100
    faults: int = 0
    soak_s: float = 0.0
    backlog: int = 20_000  # Windows, over all devices.
    speed: float = 1.0  # Of the sensors, as a multiple of real time.
    steady_s: float = 10.0
    steps: int = 50  # Of a round of training. Fewer than a real fleet's, since there are many rounds.


def rehearse(plan: Plan) -> Figures:
    with (
        tempfile.TemporaryDirectory(prefix="cila-fleet-") as folder,
        Stage(Path(folder), plan.devices, plan.steps) as stage,
    ):
        log.info("Enrolling %d devices.", plan.devices)
        stage.start()
        figures: Figures = {"devices": plan.devices, **_drain(stage, plan.backlog)}
        log.info("Training the first model.")
        _train(stage)
        _roll_out(stage)
        stage.order(Order("stream", motion.WINDOW_S / plan.speed))
        figures |= _steady(stage, plan.steady_s) | _update(stage) | {"runner_mb": _runner_mb(stage)}
        if plan.soak_s:
            figures |= _soak(stage, plan.soak_s)
        figures |= _break_things(stage, plan.faults) | _settle(stage)
        return figures | stage.audit.figures() | {"gateway_peak_mb": round(stage.peak_mb)}


def failures(figures: Figures) -> list[str]:
    """The figures that must be 0, and are not."""
    # A broker keeps no events for other software, so a fault may cost it some.
    names = *_NEVER, "faults_missed" if figures["faults_called_for"] else "events_missed"
    return [f"{name} is {figures[name]:,}" for name in names if figures[name]]


def _drain(stage: Stage, backlog: int) -> Figures:
    """Every device comes back from an outage at once. A window counts when its acknowledgement is back."""
    stage.order(Order("hoard", -(-backlog // stage.devices)))
    windows, start_s = stage.total("waiting"), time.monotonic()
    log.info("Uploading %d windows.", windows)
    stage.order(Order("resume"))
    stage.until("the outboxes to empty", lambda: not stage.total("waiting"))
    return {"windows_stored_per_s": round(windows / (time.monotonic() - start_s))}


def _steady(stage: Stage, seconds: float) -> Figures:
    gateway, broker = stage.gateway, stage.child("mosquitto")
    if broker is None:
        raise CilaError(f"The broker ended by itself: {stage.last_words}")
    gateway.cpu_percent(), broker.cpu_percent()
    sensed = stage.total("sensed")
    stage.pause(seconds)
    return {
        "windows_classified_per_s": round((stage.total("sensed") - sensed) / seconds),
        "gateway_cpu_percent": gateway.cpu_percent(),
        "broker_cpu_percent": broker.cpu_percent(),
        "gateway_loop_mb": round(resident_mb(gateway)),
        "broker_mb": round(resident_mb(broker)),
    }


def _update(stage: Stage) -> Figures:
    """A release is timed from its signature, through the canaries' trial, until every device runs it."""
    log.info("Training the next model while the devices stream.")
    stage.round_trips_s, stage.longest_silence_s = [], 0.0
    training_s = _train(stage)
    trips_ms, silence_s = 1e3 * np.array(stage.round_trips_s or [np.nan]), stage.longest_silence_s
    trial_s = stage.until("the canaries", lambda: not stage.store.models.on_trial())
    rollout_s = _roll_out(stage)
    [model] = stage.fleet.models(1)
    if model.status != "released":
        raise CilaError(f"The benchmark's model was not released. {model.reason}")
    return {
        "training_s": round(training_s, 1),
        "training_heartbeat_p50_ms": round(float(np.percentile(trips_ms, 50)), 1),
        "training_heartbeat_p99_ms": round(float(np.percentile(trips_ms, 99)), 1),
        "training_longest_silence_s": round(silence_s, 1),
        "release_s": round(trial_s + rollout_s, 1),
        "release_trial_s": round(trial_s, 1),
        "release_rollout_s": round(rollout_s, 1),
        "release_verdict": model.trial,
        "release_bytes": len(stage.fleet.snapshot()),
    }


def _train(stage: Stage) -> float:
    stage.fleet.train()
    return stage.until("a round of training", lambda: not stage.store.models.next_request())


def _roll_out(stage: Stage) -> float:
    return stage.until("the release to arrive", lambda: stage.on_latest() == stage.devices)


def _runner_mb(stage: Stage) -> int:
    """The memory of a whole `cila run` in this fleet, once it has taken a release and filled its ring."""
    command = [
        *(sys.executable, "-m", "cila_cli"),
        "run",
        "-",
        "--enrolment",
        str(stage.enrol("runner")),
        "--rate",
        str(motion.SIGNAL.rate_hz),
    ]
    output, random = stage.folder / "predictions.csv", np.random.default_rng(0)
    with (
        output.open("w") as predictions,
        psutil.Popen(
            command, stdin=subprocess.PIPE, stdout=predictions, stderr=subprocess.DEVNULL, text=True
        ) as runner,
    ):

        def has_predicted_enough() -> bool:
            for _ in range(4):
                np.savetxt(runner.stdin, motion.window("slow", random), "%.3f", ",")
            runner.stdin.flush()
            return output.read_text().count("\n") > _RUNNER_WINDOWS

        print(*motion.SIGNAL.channels, sep=",", file=runner.stdin)
        stage.until("a runner's predictions", has_predicted_enough)
        return round(resident_mb(runner))


def _soak(stage: Stage, seconds: float) -> Figures:
    """Twenty readings of memory, with a round of training before every fourth."""
    readings, latest, sent = [], stage.latest(), len(stage.audit.sent)
    for reading in range(20):
        if reading % 4 == 0:
            stage.fleet.train()
        stage.pause(seconds / 20)
        readings.append(round(resident_mb(stage.gateway), 1))
        log.info("Soaking: the gateway's loop holds %s MB.", readings[-1])
    return {
        "soak_gateway_loop_mb": readings,
        "soak_releases": stage.latest() - latest,
        "soak_windows": len(stage.audit.sent) - sent,
    }


def _break_things(stage: Stage, count: int) -> Figures:
    happened: Counter[str] = Counter()
    for number, fault, crowd in zip(range(count), itertools.cycle(FAULTS), itertools.cycle(stage.crowds)):
        log.info("Fault %d of %d: %s.", number + 1, count, fault.__name__.replace("_", " "))
        happened[fault.__name__] += fault(stage, crowd)
        # A fault means little while the one before keeps the devices away.
        stage.until("devices to come back", partial(_have_returned, stage, time.monotonic()))
    return {"faults_called_for": count, "faults_missed": count - happened.total(), "faults": dict(happened)}


def _have_returned(stage: Stage, since_s: float) -> bool:
    """Whether the gateway has answered every device since then."""
    return all(crowd.report.answered_s > since_s for crowd in stage.crowds)


def _settle(stage: Stage) -> Figures:
    """Stop the sensors and let the fleet come to rest. If it never does, the figures show it."""
    models, cloned = stage.store.models, {clone.enrolments[0].stem for clone in stage.clones}
    stage.within(_SETTLE_S, lambda: not (models.next_request() or models.on_trial()))
    stage.order(Order("stream", 0))
    stage.within(_SETTLE_S, partial(_have_returned, stage, time.monotonic()))

    def unsettled() -> dict[str, int]:
        situations = {name: it for crowd in stage.crowds for name, it in crowd.report.situations.items()}
        return {
            "devices_behind": stage.devices - stage.on_latest(),
            "devices_out_of_date": stage.audit.out_of_date(
                {name: situations[name] for name in situations.keys() - cloned}
            ),
        }

    stage.within(_SETTLE_S, lambda: not (stage.total("waiting") or any(unsettled().values())))
    return {"latest_release": stage.latest(), **unsettled()}
