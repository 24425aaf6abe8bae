"""Run several methods over several seeds, and sum up."""

import logging
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import torch

from cila.errors import InputError
from cila.files import write_atomically
from cila_bench.metrics import Spread, Summary
from cila_bench.paper import catalogue, recipes
from cila_bench.paper.duration import in_words, task_seconds
from cila_bench.paper.recipes import Recipe
from cila_bench.paper.record import Record, load
from cila_bench.paper.run import run
from cila_bench.paper.streams import Stream
from cila_bench.paper.theory.audit import BoundCheck, verdict

log = logging.getLogger(__name__)

GROUPS = {
    "main": ("cila", "cila-paper", "co2l", "der++", "er"),
    "ablation": ("co2l", "cila-pure", "cila-min", "cila-paper", "cila-threshold"),
    "all": tuple(catalogue.methods(recipes.FULL["split-mnist"])),
}


@dataclass(frozen=True)
class Plan:
    benchmark: str
    methods: Sequence[str] = GROUPS["main"]  # Names of methods, or of groups of them.
    buffer: int = 200
    seeds: Sequence[int] = (0,)
    quick: bool = False
    epoch_share: float = 1.0  # Of the full schedule.

    def __post_init__(self) -> None:
        if not 0 < self.epoch_share <= 1:
            raise InputError(
                f"The share of the epochs is {self.epoch_share:g}; make it above 0 and at most 1."
            )
        if self.quick and self.epoch_share != 1:
            raise InputError("A quick run has steps, not epochs; leave out --quick or --epoch-share.")

    @property
    def name(self) -> str:
        size = "quick" if self.quick else "full" if self.epoch_share == 1 else f"{self.epoch_share:g}"
        return f"{self.benchmark}-{size}-{self.buffer}"

    @property
    def schedule(self) -> str:
        if self.quick:
            return "A quick run, not a reproduction"
        return "The full schedule" if self.epoch_share == 1 else f"{100 * self.epoch_share:g}% of the epochs"


@dataclass(frozen=True)
class Figures:
    """One method's. Percentages are at the end of the stream; the plain numbers are means over the seeds."""

    accuracy: Spread
    task_accuracy: Spread | None  # Task-IL, which Domain-IL does not have.
    forgetting: Spread
    forward_transfer: Spread
    buffer_bytes: int
    stored_bytes: int
    seconds: float
    cpu_seconds: float
    curve: list[float]  # After each task, on the tasks so far.
    weights: list[float]  # λ from the second task on, for the first seed.
    bounds: list[BoundCheck]  # For the first seed.


@dataclass(frozen=True)
class Report:
    plan: Plan
    hardware: str
    classes: int
    accuracy: dict[str, float]
    methods: dict[str, Figures]

    def json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self)).decode()


def measure(plan: Plan, data: Path, out: Path | None = None) -> Report:
    """`data` holds the data set, or receives it. `out` receives checkpoints, the report and its plots."""
    names, sizes = _expanded(plan.methods), recipes.QUICK if plan.quick else recipes.FULL
    if plan.benchmark not in sizes:
        raise InputError(f"There is no benchmark {plan.benchmark!r}; choose from {', '.join(sizes)}.")
    recipe = sizes[plan.benchmark].with_settings(lambda settings: settings.shortened(plan.epoch_share))
    folder = out / plan.name if out else None
    dataset = recipe.dataset(data)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if folder:  # Now, so that a folder that cannot be made costs no training.
        folder.mkdir(parents=True, exist_ok=True)

    records: dict[str, list[Record]] = {name: [] for name in names}
    for seed in dict.fromkeys(plan.seeds):
        stream = recipe.stream(dataset, seed)
        if plan.buffer < stream.classes:
            raise InputError(f"The buffer needs room for each class; make it {stream.classes} or more.")
        if seed == plan.seeds[0] and not plan.quick:
            _announce_duration(plan, recipe, stream, folder, device)
        for name in names:
            checkpoint = _checkpoint(folder, name, seed)
            record = run(*catalogue.prepare(name, recipe, stream, plan.buffer, seed, device), checkpoint)
            log.info("%s, seed %d: %.1f%%", name, seed, record.final_accuracy)
            records[name].append(record)

    figures = {name: _figures(runs, stream.domains) for name, runs in records.items()}
    accuracy = {name: each.accuracy.mean for name, each in figures.items()}
    hardware = (
        torch.cuda.get_device_name() if device == "cuda" else f"{torch.get_num_threads()} CPU thread(s)"
    )
    report = Report(plan, hardware, stream.classes, accuracy, figures)
    if folder:
        write_atomically(folder / "report.json", report.json().encode())
    return report


def _checkpoint(folder: Path | None, name: str, seed: int) -> Path | None:
    return folder / f"{name}-{seed}.safetensors" if folder else None


def _announce_duration(plan: Plan, recipe: Recipe, stream: Stream, folder: Path | None, device: str) -> None:
    """Of the tasks that no checkpoint holds yet."""
    left = {}
    for name in _expanded(plan.methods):
        paths = (_checkpoint(folder, name, seed) for seed in set(plan.seeds))
        done = [len(load(path)[0].accuracy) if path and path.exists() else 0 for path in paths]
        if min(done) < (1 if name == "joint" else len(stream.tasks)):
            seconds = task_seconds(name, recipe, stream, plan.buffer, device)
            left[name] = sum(sum(seconds[tasks:]) for tasks in done)
            log.info("%s will take about %s.", name, in_words(left[name]))
    if len(left) > 1:
        log.info("The whole run will take about %s on this machine.", in_words(sum(left.values())))


def _expanded(words: Sequence[str]) -> list[str]:
    names = list(dict.fromkeys(name for word in words for name in GROUPS.get(word, [word])))
    for name in names:
        if name not in GROUPS["all"]:
            raise InputError(
                f"There is no method {name!r}; choose from {', '.join([*GROUPS['all'], *GROUPS])}."
            )
    return names


def _figures(records: Sequence[Record], domains: bool) -> Figures:
    def spread(figure: Callable[[Record], float]) -> Spread:
        return Spread.of(map(figure, records))

    first = records[0]
    so_far = [[statistics.fmean(row[:t]) for t, row in enumerate(each.accuracy, 1)] for each in records]
    return Figures(
        accuracy=spread(lambda each: each.final_accuracy),
        task_accuracy=None if domains else spread(lambda each: Summary.of(each.task_accuracy).accuracy),
        forgetting=spread(lambda each: Summary.of(each.accuracy).forgetting),
        forward_transfer=spread(lambda each: Summary.of(each.accuracy).forward_transfer),
        buffer_bytes=max(each.buffer_bytes for each in records),
        stored_bytes=max(each.stored_bytes for each in records),
        seconds=spread(lambda each: each.seconds).mean,
        cpu_seconds=spread(lambda each: each.cpu_seconds).mean,
        curve=list(map(statistics.fmean, zip(*so_far, strict=True))),
        weights=[reading.task.weight for reading in first.readings.get(1, [])[1:]],
        bounds=[verdict(readings, negatives) for negatives, readings in first.readings.items()],
    )
