"""One method on one stream, task by task."""

import hashlib
import logging
import time
from pathlib import Path

import torch
from torch import Tensor

from cila.errors import CilaError, StateError
from cila_bench.methods import Method, Setup, stored_bytes
from cila_bench.methods.cila import Cila
from cila_bench.metrics import accuracy
from cila_bench.paper.record import Record, load, save
from cila_bench.paper.streams import Stream, joined
from cila_bench.paper.theory.audit import Audit
from cila_train.examples import Examples

log = logging.getLogger(__name__)

# The settings that a checkpoint's digest covers. Their names and order are part of its format.
_DIGESTED = """seed replay_windows replay_policy steps first_steps epochs batch crop replay_share optimiser
    learning_rate weight_decay temperatures replay_anchors contrast_weight instance_weight relation_weight
    weight_rule kappa embedding_weight ewc_weight teacher_batch_statistics prototype_views carry_views memory
    doubt"""


def run(method: Method, setup: Setup, stream: Stream, checkpoint: Path | None = None) -> Record:
    """It saves `checkpoint` after each task, and carries on from it if it is there."""
    record = _resume(method, _digest(setup, stream), checkpoint)
    device, test = next(setup.encoder.parameters()).device, joined(stream.tests)
    for number in range(len(record.accuracy), len(stream.tasks)):
        task = Examples(*(part.to(device) for part in vars(stream.tasks[number]).values()))
        if isinstance(method, Cila):
            audit, weight = Audit(setup.encoder, stream.tasks[: number + 1]), method.learner.weight
            _learn(method, task, record)
            for negatives, reading in audit.read(weight).items():
                record.readings.setdefault(negatives, []).append(reading)
        else:
            _learn(method, task, record)
        _score(method.scores(test.inputs.to(device)), test.classes, stream, record)

        record.buffer_bytes = stored_bytes(method, "replay.")
        record.stored_bytes = stored_bytes(method) - sum(
            t.nbytes for t in setup.encoder.state_dict().values()
        )
        if checkpoint:  # A finished run needs only its figures.
            save(checkpoint, record, method.tensors() if number + 1 < len(stream.tasks) else {})
    return record


def _learn(method: Method, task: Examples, record: Record) -> None:
    start, cpu_start = time.perf_counter(), time.process_time()
    method.learn(task)
    if task.inputs.is_cuda:
        torch.cuda.synchronize()
    record.seconds += time.perf_counter() - start
    record.cpu_seconds += time.process_time() - cpu_start


def _score(scores: Tensor, classes: Tensor, stream: Stream, record: Record) -> None:
    """Task-IL is told the task, and chooses among its classes. It gets no credit for a task yet to come."""
    if scores.isnan().any():
        raise CilaError("Training diverged; try another seed.")
    foreign = torch.arange(stream.classes) // stream.task_classes != classes[:, None] // stream.task_classes
    best, within_task = scores.masked_fill(foreign, -torch.inf).max(1)
    sizes = [len(test) for test in stream.tests]
    for matrix, predicted in (
        (record.accuracy, scores.argmax(1)),
        (record.task_accuracy, within_task.where(best.isfinite(), -1)),
    ):
        matrix.append(list(map(accuracy, predicted.split(sizes), classes.split(sizes))))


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
    settings = ", ".join(f"{name}={values[name]!r}" for name in _DIGESTED.split())
    recipe = f"({setup.encoder!r}, {setup.views!r}, Settings({settings}), {[len(it) for it in stream.tasks]})"
    return hashlib.sha256(recipe.encode()).hexdigest()[:16]
