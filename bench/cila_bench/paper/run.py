"""One method on one stream, task by task."""

import hashlib
import logging
import time
from dataclasses import replace
from pathlib import Path

import torch

from cila.errors import CilaError, StateError
from cila_bench.methods import Method, Setup, stored_bytes
from cila_bench.methods.cila import Cila
from cila_bench.methods.variants import Variant
from cila_bench.metrics import accuracy
from cila_bench.paper.record import Record, load, save
from cila_bench.paper.streams import Stream, joined, moved
from cila_bench.paper.theory.audit import Audit
from cila_train.examples import Examples

log = logging.getLogger(__name__)

# The settings that a checkpoint's digest covers. Their names and order are part of its format.
_DIGESTED = """seed replay_windows replay_policy steps first_steps epochs batch crop replay_share optimiser
    learning_rate weight_decay temperatures replay_anchors contrast_weight instance_weight relation_weight
    weight_rule kappa embedding_weight ewc_weight teacher_batch_statistics prototype_views carry_views memory
    doubt"""
# These came later, so they count only where they differ from their defaults.
_DIGESTED_IF_SET = """warm_up_steps replay_batch all_outputs shared_classes normalised against_prototypes
    refreshed rate_decay by_crowding"""


def run(method: Method, setup: Setup, stream: Stream, checkpoint: Path | None = None) -> Record:
    """It saves `checkpoint` after each task, and carries on from it if it is there."""
    record = _resume(method, _digest(setup, stream), checkpoint)
    device = next(setup.encoder.parameters()).device
    monitored = replace(stream, tests=[test[: stream.monitored] for test in stream.tests])
    for number in range(len(record.accuracy), len(stream.tasks)):
        task = moved(stream.tasks[number], device)
        if isinstance(method, Cila):
            audit, weight = Audit(setup.encoder, stream.tasks[: number + 1]), method.learner.weight
            _learn(method, task, record)
            for negatives, reading in audit.read(weight).items():
                record.readings.setdefault(negatives, []).append(reading)
        else:
            _learn(method, task, record)
        row, task_row = _score(method, monitored, device)
        record.accuracy.append(row)
        record.task_accuracy.append(task_row)
        if (is_last := number + 1 == len(stream.tasks)) and stream.monitored:
            record.whole_accuracy = _score(method, stream, device)[0]

        record.buffer_bytes = stored_bytes(method, "replay.")
        record.stored_bytes = stored_bytes(method) - sum(
            t.nbytes for t in setup.encoder.state_dict().values()
        )
        if checkpoint:  # A finished run needs only its figures.
            save(checkpoint, record, {} if is_last else method.tensors())
    return record


def _learn(method: Method, task: Examples, record: Record) -> None:
    start, cpu_start = time.perf_counter(), time.process_time()
    method.learn(task)
    if task.inputs.is_cuda:
        torch.cuda.synchronize()
    record.seconds += time.perf_counter() - start
    record.cpu_seconds += time.process_time() - cpu_start


def _score(method: Method, stream: Stream, device: torch.device) -> list[list[float]]:
    """On each test, without and with the task's identity. A task yet to come gets no credit."""
    test = joined(stream.tests)
    scores, classes = method.scores(test.inputs.to(device)), test.classes
    if scores.isnan().any():
        raise CilaError("Training diverged; try another seed.")
    foreign = torch.arange(stream.classes) // stream.task_classes != classes[:, None] // stream.task_classes
    best, within_task = scores.masked_fill(foreign, -torch.inf).max(1)
    sizes = [len(test) for test in stream.tests]
    predictions = scores.argmax(1), within_task.where(best.isfinite(), -1)
    return [list(map(accuracy, each.split(sizes), classes.split(sizes))) for each in predictions]


def _resume(method: Method, digest: str, checkpoint: Path | None) -> Record:
    if not (checkpoint and checkpoint.exists()):
        return Record(digest)
    record, tensors = load(checkpoint)
    if record.recipe != digest:
        raise StateError(f"{checkpoint} is from other settings or data; delete it, or choose another --out.")
    if tensors:
        method.restore(tensors)
    log.info("%s already holds %d tasks.", checkpoint, len(record.accuracy))
    return record


def _digest(setup: Setup, stream: Stream) -> str:
    values = vars(setup.settings) | {"memory": setup.settings.max_count, "doubt": setup.settings.shrinkage}
    changed = [name for name in _DIGESTED_IF_SET.split() if values[name] != getattr(Variant, name)]
    settings = ", ".join(f"{name}={values[name]!r}" for name in _DIGESTED.split() + changed)
    recipe = f"({setup.encoder!r}, {setup.views!r}, Settings({settings}), {[len(it) for it in stream.tasks]})"
    return hashlib.sha256(recipe.encode()).hexdigest()[:16]
