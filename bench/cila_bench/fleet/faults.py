"""What goes wrong in a rehearsal. Each fault strikes the benchmark's own processes, and then passes.

Each returns whether it really happened: a kill may come too late, and a full disk may meet no write.
"""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal

import psutil

from cila_bench.fleet.crowd import Order
from cila_bench.fleet.stage import CrowdProcess, Stage

_LASTS_S = 2.0
_SHOWS_S = 60.0  # How long a fault may take to have its effect.

Fault = Callable[[Stage, CrowdProcess], bool]


def kill_gateway(stage: Stage, _: CrowdProcess) -> bool:
    broker = _child(stage, "mosquitto")
    stage.server.kill()
    was_running = stage.server.wait() == -signal.SIGKILL
    psutil.wait_procs([broker], timeout=_LASTS_S)  # The broker follows its gateway.
    stage.start_gateway()
    return was_running


def kill_gateway_in_training(stage: Stage, crowd: CrowdProcess) -> bool:
    job = _suspended_in_training(stage)
    if job is None:
        return False
    was_running = kill_gateway(stage, crowd)
    with suppress(psutil.NoSuchProcess):
        job.resume()  # To end, as a gateway's children do.
    return was_running


def kill_training(stage: Stage, _: CrowdProcess) -> bool:
    job = _suspended_in_training(stage)
    if job is None:
        return False
    job.kill()
    return True


def kill_broker(stage: Stage, _: CrowdProcess) -> bool:
    (broker := _child(stage, "mosquitto")).kill()
    return stage.within(_SHOWS_S, lambda: stage.child("mosquitto") not in (broker, None))


def kill_runners(stage: Stage, crowd: CrowdProcess) -> bool:
    crowd.kill()
    was_running = crowd.process.returncode == -signal.SIGKILL
    crowd.start()
    return was_running


def kill_runners_in_transfer(stage: Stage, crowd: CrowdProcess) -> bool:
    stage.order(Order("stall"), [crowd])
    stage.fleet.train()
    process = psutil.Process(crowd.process.pid)
    has_stalled = stage.within(10 * _SHOWS_S, lambda: _is_suspended(process))
    return kill_runners(stage, crowd) and has_stalled


def cut_links(stage: Stage, crowd: CrowdProcess) -> bool:
    stage.order(Order("cut"), [crowd])
    return crowd.report.struck > 0


def freeze_broker(stage: Stage, _: CrowdProcess) -> bool:
    broker = _child(stage, "mosquitto")
    broker.suspend()
    try:
        stage.pause(_LASTS_S)
        return _is_suspended(broker)
    finally:
        broker.resume()


def fill_gateway_disk(stage: Stage, _: CrowdProcess) -> bool:
    stage.log.clear()
    with _full_disk(stage, stage.gateway):
        return stage.within(_SHOWS_S, lambda: any("has room" in line for line in list(stage.log)))


def fill_runner_disks(stage: Stage, crowd: CrowdProcess) -> bool:
    audit, earlier = stage.audit, set(stage.audit.dropped)
    with _full_disk(stage, psutil.Process(crowd.process.pid)):
        has_dropped = stage.within(_SHOWS_S, lambda: len(audit.dropped) > len(earlier))
    stage.order(Order("resume"), [crowd])  # Its answer follows the last drop.
    audit.excused |= audit.dropped - earlier
    return has_dropped


def jump_clocks(stage: Stage, crowd: CrowdProcess) -> bool:
    stage.order(Order("jump", 86_400), [crowd])
    return crowd.report.struck > 0


def flood(stage: Stage, crowd: CrowdProcess) -> bool:
    def refused() -> int:
        return sum(stage.store.devices.health(crowd.enrolments[0].stem).refused.values())

    earlier = refused()
    stage.order(Order("flood"), [crowd])
    return stage.within(_SHOWS_S, lambda: refused() > earlier + 100)


def clone_device(stage: Stage, _: CrowdProcess) -> bool:
    enrolment = stage.enrolments[-1 - len(stage.clones) % stage.devices]
    stage.add_clone(enrolment)
    return stage.within(_SHOWS_S, lambda: stage.store.devices.health(enrolment.stem).cloned)


FAULTS: tuple[Fault, ...] = (
    kill_broker,
    cut_links,
    kill_runners,
    fill_gateway_disk,
    clone_device,
    kill_gateway,
    jump_clocks,
    kill_gateway_in_training,
    flood,
    kill_training,
    fill_runner_disks,
    freeze_broker,
    kill_runners_in_transfer,
)


def _child(stage: Stage, name: Literal["mosquitto", "python"]) -> psutil.Process:
    while not (child := stage.child(name)):
        stage.until(name, lambda: stage.child(name))
    return child


def _is_suspended(process: psutil.Process) -> bool:
    return process.status() == psutil.STATUS_STOPPED


def _suspended_in_training(stage: Stage) -> psutil.Process | None:
    """A training job that is held in the middle of its round, so that a kill cannot come too late."""
    stage.fleet.train()
    job = _child(stage, "python")
    with suppress(psutil.NoSuchProcess):
        stage.until("training to start", lambda: _is_training(job))
        stage.pause(0.2)
        job.suspend()
        if _is_training(job):
            return job
        job.resume()
    return None


def _is_training(job: psutil.Process) -> bool:
    return any(file.path.endswith("training.lock") for file in job.open_files())


@contextmanager
def _full_disk(stage: Stage, process: psutil.Process) -> Iterator[None]:
    """With a limit of 0 bytes on the size of files, the kernel fails every write, as on a full disk."""
    limits = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (0, limits[1]))
    stage.pause(_LASTS_S)
    yield
    process.rlimit(psutil.RLIMIT_FSIZE, limits)
