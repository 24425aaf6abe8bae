"""A report's plots, and the paper's Figure 2."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from cila_bench.paper.report import Report
from cila_bench.paper.theory.examples import FIGURE_2

_COLOURS = [colormaps["tab20"](shade) for shade in (*range(0, 20, 2), *range(1, 20, 2))]


def draw_report(report: Report, path: Path) -> None:
    """Accuracy along the stream, and at its end."""
    figure = Figure((10, 4.5), layout="constrained")
    along, final = figure.subplots(1, 2)
    ranked = sorted(report.methods.items(), key=lambda pair: -pair[1].accuracy.mean)
    tasks = max(len(figures.curve) for _, figures in ranked)
    for (name, figures), colour in zip(ranked, _COLOURS, strict=False):
        # Joint training has one point, which belongs at the end.
        along.plot(range(tasks - len(figures.curve) + 1, tasks + 1), figures.curve, "o-", color=colour, ms=3)
        bar = final.barh(name, figures.accuracy.mean, xerr=figures.accuracy.deviation, color=colour)
        final.bar_label(bar, fmt="%.1f", padding=3, fontsize=8)
    along.set(xlabel="Tasks learned", ylabel="Accuracy on those tasks (%)", xticks=range(1, tasks + 1))
    final.set(xlabel="Final accuracy (%)", xlim=(0, 110))
    final.invert_yaxis()
    plan = report.plan
    figure.suptitle(
        f"{plan.schedule}: {plan.benchmark}, buffer {plan.buffer}, {len(set(plan.seeds))} seed(s)"
    )
    figure.savefig(path)


def draw_figure_2(path: Path) -> None:
    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    weights = np.linspace(0.5, 1.5, 201).tolist()
    for name, example in FIGURE_2.items():
        (line,) = axes.plot(weights, [example.bound(weight) for weight in weights], label=name)
        turn = example.turning_point
        axes.plot(turn, example.bound(turn), "o", color=line.get_color())
        axes.annotate(f"λ = {turn:.2f}", (turn, example.bound(turn)), (4, 5), textcoords="offset points")
    axes.set(xlabel="Distillation weight λ", ylabel="Theorem 1's upper bound")
    axes.legend(frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
