"""Mean recall of each method at each check of a trial."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, pstdev

from tqdm import tqdm

from cila_bench.methods.variants import Variant
from cila_bench.sensors.contestant import Contestant, Product, back_to_back
from cila_bench.sensors.lda import StreamingLda
from cila_bench.sensors.streams import Stream
from cila_bench.signals import trials

TRIALS = {
    "gas": trials.gas,
    "digits": trials.digits,
    "csi": trials.csi,
    "csi-relabelled": trials.csi_relabelled,
}


@dataclass(frozen=True)
class Method:
    build: Callable[[Stream], Contestant]
    learns_on: bool = True


METHODS = {
    "cila": Method(lambda stream: Product(stream, Variant(seed=stream.seed))),
    "frozen-model": Method(lambda stream: Product(stream, Variant(seed=stream.seed)), learns_on=False),
    "frozen-encoder": Method(
        lambda stream: Product(stream, Variant(seed=stream.seed, replay_windows=0, frozen_encoder=True))
    ),
    "no-replay": Method(lambda stream: Product(stream, Variant(seed=stream.seed, replay_windows=0))),
    "lda": Method(lambda stream: StreamingLda(stream, Variant(seed=stream.seed))),
}


@dataclass(frozen=True)
class Score:
    """In percent. `spread` is the standard deviation over seeds."""

    mean: float
    spread: float
    checks: list[float]


def compare(trial: str, folder: Path, seeds: Sequence[int], methods: Sequence[str]) -> dict[str, Score]:
    streams, scores = [TRIALS[trial](folder, seed) for seed in seeds], {}
    for name in tqdm(methods, trial, leave=False, disable=None):
        runs = [_run(METHODS[name], stream) for stream in streams]
        means = [fmean(run) for run in runs]
        scores[name] = Score(fmean(means), pstdev(means), [fmean(check) for check in zip(*runs, strict=True)])
    return scores


def _run(method: Method, stream: Stream) -> list[float]:
    contestant, recalls = method.build(stream), []
    for number, (lesson, check) in enumerate(zip(stream.increments, stream.checks, strict=True)):
        if lesson and (method.learns_on or not number):
            contestant.learn(lesson)
        if check:
            test = back_to_back(check, stream)
            hits = (contestant.predict(test.inputs) == test.classes).float()
            recalls.append(
                100 * fmean(hits[test.classes == each].mean().item() for each in test.classes.unique())
            )
    return recalls
