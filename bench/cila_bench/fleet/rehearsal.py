"""The scenes of `cila bench fleet`, in order, and the figures that each gives."""

import itertools
import logging
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from cila.errors import CilaError
from cila_bench.fleet import motion
from cila_bench.fleet.crowd import Order
from cila_bench.fleet.faults import FAULTS
from cila_bench.fleet.stage import Stage, resident_mb

log = logging.getLogger(__name__)

Figures = dict[str, object]
_SETTLE_S = 180
_RUNNER_WINDOWS = 300  # More than a runner's ten minutes of recent signal.


@dataclass(frozen=True)
class Plan:
    devices: int = 100
    faults: int = 0
    soak_s: float = 0.0
    backlog: int = 20_000  # Windows, over all devices.
    period_s: float = 10.0  # Between a device's labelled windows, once the backlog is in.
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
        stage.release()
        _roll_out(stage)
        stage.order(Order("stream", plan.period_s))
        figures |= _steady(stage, plan.steady_s) | _update(stage) | {"runner_mb": _runner_mb(stage)}
        if plan.soak_s:
            figures |= _soak(stage, plan.soak_s)
        originals = list(stage.crowds)  # A clone is not one more device.
        figures |= _break_things(stage, plan.faults)
        _settle(stage)
        stored = stage.stored()
        return figures | {
            "gateway_peak_mb": round(stage.peak_mb),
            "windows_sent": len(stage.sent),
            "windows_lost": len(stage.sent - stored.keys()),
            "windows_duplicated": stored.total() - len(stored),
            "latest_release": stage.latest(),
            "devices_on_latest": stage.on_latest(originals),
        }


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
    stage.pause(seconds)
    return {
        "gateway_cpu_percent": gateway.cpu_percent(),
        "broker_cpu_percent": broker.cpu_percent(),
        "gateway_loop_mb": round(resident_mb(gateway)),
        "broker_mb": round(resident_mb(broker)),
    }


def _update(stage: Stage) -> Figures:
    log.info("Training the next model while the devices stream.")
    stage.round_trips_s, stage.longest_silence_s = [], 0.0
    stage.release()
    trips_ms, silence_s = 1e3 * np.array(stage.round_trips_s), stage.longest_silence_s
    return {
        "training_heartbeats_answered": len(trips_ms),
        "training_heartbeat_p50_ms": round(float(np.nanpercentile(trips_ms, 50)), 1),
        "training_heartbeat_p99_ms": round(float(np.nanpercentile(trips_ms, 99)), 1),
        "training_longest_silence_s": round(silence_s, 1),
        "release_s": round(_roll_out(stage), 1),
        "release_bytes": len(stage.fleet.snapshot()),
    }


def _roll_out(stage: Stage) -> float:
    return stage.until("the release to arrive", lambda: stage.on_latest(stage.crowds) == stage.devices)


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
    readings, latest, sent = [], stage.latest(), len(stage.sent)
    for reading in range(20):
        if reading % 4 == 0:
            stage.fleet.train()
        stage.pause(seconds / 20)
        readings.append(round(resident_mb(stage.gateway), 1))
        log.info("Soaking: the gateway's loop holds %s MB.", readings[-1])
    return {
        "soak_gateway_loop_mb": readings,
        "soak_releases": stage.latest() - latest,
        "soak_windows": len(stage.sent) - sent,
    }


def _break_things(stage: Stage, count: int) -> Figures:
    injected: Counter[str] = Counter()
    crowds = itertools.cycle(list(stage.crowds))
    for fault in itertools.islice(itertools.cycle(FAULTS), count):
        log.info("Fault %d of %d: %s.", injected.total() + 1, count, fault.__name__.replace("_", " "))
        fault(stage, next(crowds))
        injected[fault.__name__] += 1
        # A fault means little while the one before keeps the devices away.
        stage.round_trips_s = []
        stage.until("devices to come back", lambda: len(stage.round_trips_s) >= stage.devices / 2)
    return {"faults_injected": injected.total(), "faults": dict(injected)}


def _settle(stage: Stage) -> None:
    """Stop the sensors and let the fleet come to rest. If it never does, the audit shows it."""

    def is_at_rest() -> bool:
        models = stage.store.models
        return (
            not (stage.total("waiting") or models.next_request() or models.on_trial())
            and stage.on_latest(stage.crowds) == stage.total("answered") >= stage.devices
            and not stage.child("python")
        )

    stage.order(Order("stream", 0))
    with suppress(TimeoutError):
        stage.until("the fleet to settle", is_at_rest, _SETTLE_S)
