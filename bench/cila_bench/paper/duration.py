"""How long a run will take on this machine, from the first steps of a copy that is then thrown away."""

import time
from collections.abc import Iterable
from dataclasses import replace

from torch import Tensor

from cila_bench.methods import Method
from cila_bench.methods.cila import Cila
from cila_bench.methods.cila_paper import PaperCila, Probe
from cila_bench.methods.variants import Variant
from cila_bench.paper.catalogue import prepare
from cila_bench.paper.recipes import Recipe
from cila_bench.paper.streams import Stream, moved
from cila_train.optimiser import Optimiser
from cila_train.settings import Settings

TIMED_SECONDS = 1.0
MOST_STEPS, IMAGES = 1000, 512  # Of the copy's timed task.


class _Finished(Exception):
    """Stops the copy. `seconds` is what all of its steps would have taken."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


class _Stopwatch(Optimiser):
    """Starts after the first step, which is slow."""

    def __init__(self, parameters: Iterable[Tensor], settings: Settings, steps: int) -> None:
        self._optimiser = Variant(**vars(settings)).optimiser_type(parameters, settings, steps)
        self._steps = steps
        self._times: list[float] = []

    def step(self, loss: Tensor) -> None:
        self._optimiser.step(loss)
        loss.item()  # Waits for a GPU.
        self._times.append(time.perf_counter())
        elapsed, timed = self._times[-1] - self._times[0], len(self._times) - 1
        if timed and (elapsed > TIMED_SECONDS or timed == self._steps - 1):
            raise _Finished(elapsed / timed * self._steps)


class _Timed(Variant):
    @property
    def optimiser_type(self) -> type[Optimiser]:
        return _Stopwatch


def task_seconds(name: str, recipe: Recipe, stream: Stream, buffer: int, device: str = "cpu") -> list[float]:
    """For each of a method's tasks: its steps at the copy's pace, and the images that it only reads."""
    step_seconds, image_seconds = _pace(name, recipe, stream, buffer, device)
    method, setup, stream = prepare(name, recipe, stream, buffer, 0, device)
    read = _images_read(method, stream) + sum(len(test[: stream.monitored]) for test in stream.tests)
    seconds = [
        setup.settings.steps_for(len(task), first=not number) * step_seconds + read * image_seconds
        for number, task in enumerate(stream.tasks)
    ]
    if stream.monitored:
        seconds[-1] += sum(map(len, stream.tests)) * image_seconds
    return seconds


def in_words(seconds: float) -> str:
    units = ("days", 86_400), ("hours", 3600), ("minutes", 60)
    unit, size = next((each for each in units if seconds >= 2 * each[1]), ("seconds", 1))
    return f"{max(2, seconds / size):.0f} {unit}"


def _pace(name: str, recipe: Recipe, stream: Stream, buffer: int, device: str) -> tuple[float, float]:
    """The seconds of a step in a later task, which has a buffer and a teacher, and of reading one image."""

    def shortened(settings: Variant) -> Variant:
        return replace(
            _Timed(**vars(settings)), epochs=None, first_steps=1, steps=MOST_STEPS, prototype_views=2
        )

    recipe = replace(recipe.with_settings(shortened), probe=Probe(views=2, steps=1))
    first = stream.tasks[0][: max(IMAGES, buffer)]
    task = moved(first, device)
    method, setup, _ = prepare(name, recipe, replace(stream, tasks=[first]), buffer, 0, device)
    method.learn(task)
    setup.encoder.features(images := task.inputs[:IMAGES])  # The first reading is slow too.
    start = time.perf_counter()
    setup.encoder.features(images)
    image_seconds = (time.perf_counter() - start) / len(images)
    try:
        method.learn(task)
    except _Finished as finished:
        return finished.seconds / MOST_STEPS, image_seconds
    raise AssertionError(f"{name} took no steps")


def _images_read(method: Method, stream: Stream) -> int:
    """In one task, for a probe or for prototypes."""
    if isinstance(method, PaperCila):
        return method.probe.views
    if isinstance(method, Cila):
        settings = method.learner.settings
        return 2 * (settings.carry_views + stream.task_classes * settings.prototype_views)
    return 0
