"""One method through one stream."""

import math
import statistics
import time
from dataclasses import asdict, dataclass, replace
from itertools import chain

import torch

from cila.energy import Cost, find_meter, measure
from cila_bench.methods.variants import Variant
from cila_bench.metrics import Summary, mean_recall
from cila_bench.sensors.catalogue import AT_ONCE, METHODS, OPTIONAL
from cila_bench.sensors.contestant import Contestant, Product, accuracy, back_to_back
from cila_bench.sensors.isolation import peak_mb
from cila_bench.sensors.streams import Stream
from cila_bench.sensors.tscil_er import TscilReplay
from cila_train.examples import Examples

Figures = dict[str, float]


@dataclass(frozen=True)
class Run:
    figures: Figures
    matrix: list[list[float]]  # As in `cila_bench.metrics`; NaN more than one increment ahead.
    costs: list[Cost]  # Of each increment.
    snapshots: list[bytes]  # After each increment, if the method makes them.


def run(method: str, stream: Stream, settings: Variant) -> Run:
    torch.manual_seed(settings.seed)
    if method in AT_ONCE:
        stream, settings = _at_once(stream, settings)
    model = (METHODS | OPTIONAL)[method](stream, settings)
    checks = [back_to_back(each, stream) for each in stream.checks]
    matrix, costs, probes, cpu_s = [], [], [], 0.0
    for number, increment in enumerate(stream.increments):
        if number and not stream.of_wearers:
            probes.append(_probe(model, back_to_back(increment, stream), checks[number]))
        start_s = time.process_time()
        with measure(find_meter(), "increment") as measurement:
            model.learn(increment)
        cpu_s += time.process_time() - start_s
        costs.append(measurement.cost)
        row = [mean_recall(model.predict(each.inputs), each.classes) for each in checks[: number + 2]]
        matrix.append(row + [math.nan] * (len(checks) - len(row)))

    unseen = back_to_back(stream.unseen, stream)
    figures = {"accuracy": accuracy(model, stream)}
    if isinstance(model, Product):
        figures["nearest_accuracy"] = mean_recall(model.predict(unseen.inputs), unseen.classes)
        figures["float_accuracy"] = mean_recall(model.predict_in_float(unseen.inputs), unseen.classes)
    if isinstance(model, TscilReplay):
        figures["epochs"] = model.epochs
    if len(matrix) > 1:
        summary = asdict(Summary.of(matrix))
        figures |= {"average_accuracy": summary.pop("accuracy"), **summary}
    if probes:
        figures["forward_transfer"] = statistics.fmean(probes)
    footprint = model.footprint()
    figures |= {
        "buffer_kb": footprint.buffer_bytes / 1e3,
        "state_kb": footprint.state_bytes / 1e3,
        "kmacs": footprint.macs / 1e3,
        "update_s": statistics.fmean(each.seconds for each in costs),
        "update_cpu_s": cpu_s / len(costs),
        "update_j": statistics.fmean(each.energy_mj for each in costs) / 1e3,
        "peak_mb": peak_mb(),
    }
    return Run(figures, matrix, costs, model.snapshots if isinstance(model, Product) else [])


def _at_once(stream: Stream, settings: Variant) -> tuple[Stream, Variant]:
    steps = sum(settings.steps_for(0, first=not number) for number in range(len(stream.increments)))
    whole = replace(
        stream, increments=[list(chain(*stream.increments))], checks=[list(chain(*stream.checks))]
    )
    return whole, replace(settings, first_steps=steps)


def _probe(model: Contestant, coming: Examples, check: Examples) -> float:
    """How well the nearest mean of today's embeddings tells apart classes that have yet to be learned."""
    embeddings, classes = model.embed(coming.inputs), coming.classes.unique()
    means = torch.stack([embeddings[coming.classes == each].mean(0) for each in classes])
    return mean_recall(classes[torch.cdist(model.embed(check.inputs), means).argmin(1)], check.classes)
