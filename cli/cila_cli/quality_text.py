"""What `cila learn` says of how well it learned, and of the windows that it tried."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from cila.names import listed
from cila_cli.output import table

if TYPE_CHECKING:
    from cila_export.gate.verdict import ClassScore
    from cila_export.quality import Quality
    from cila_export.window_choice import Comparison, Tried

_HELD_OUT = {
    "person": "people that it never saw (split by person)",
    "file": "files that it never saw (split by file)",
    "time": "the ends of recordings, after a gap (split by time; new recordings usually score lower)",
    "test split": "the recordings' own test split",
}
_SHOWN_LOSS = 0.05  # Of recall. A smaller loss is not pointed out.


def quality_text(quality: "Quality", *, of_takes: bool) -> str:
    lines = [*_held_out(quality), *_chance(quality), *_older(quality)]
    if of_takes and {"file", "time"} & {*quality.bases.values()}:
        lines.append("Learn takes from each person who will use it, since a stranger's may be unknown.")
    if quality.is_trial and (quality.held_out or quality.older):
        lines.append("These figures are from a short trial. The model itself learned from everything.")
    lines += [f"Warning: {warning}" for warning in quality.refusals or quality.warnings]
    if quality.warnings:
        lines.append("If a label is wrong, take this back with `cila undo`, and give --label NAME.")
    return "\n".join(lines)


def _held_out(quality: "Quality") -> Iterator[str]:
    from cila_export.gate.holdout import FEWEST_TO_SPLIT

    for basis, words in _HELD_OUT.items():
        if scores := [score for score in quality.held_out if quality.bases[score.label] == basis]:
            yield f"Recall on {words}:"
            yield _scores(scores)
    if len(quality.held_out) > 1:
        yield f"Mean recall: {quality.mean_recall:.0%}."
    if quality.chance and quality.chance.recall - (quality.mean_recall or 0) >= _SHOWN_LOSS:
        yield f"Some are called unknown; given to their nearest class, {quality.chance.recall:.0%} are right."
        yield "Recordings of more people or days make that rarer, and so does `cila teach` on a device."
    if quality.unmeasured:
        yield f"Not measured, since nothing of them could be held out: {listed(quality.unmeasured)}."
        yield f"That takes two files of a class, or one of {FEWEST_TO_SPLIT} takes or back-to-back windows."


def _chance(quality: "Quality") -> Iterator[str]:
    if (chance := quality.chance) and chance.finding == "no better":
        yield (
            f"This is no better than chance: {chance.recall:.0%} of the windows are nearest their own class, "
            f"and {chance.shuffled_recall:.0%} would be with shuffled labels. Check the labels."
        )
    elif chance and chance.finding == "unproven":
        yield "So few held-out files cannot rule out chance; more people or files would."


def _older(quality: "Quality") -> Iterator[str]:
    if not (recalls := [(score.before or 0, score.after or 0) for score in quality.older]):
        return
    before, after = (sum(each) / len(recalls) for each in zip(*recalls, strict=True))
    seen = "only earlier increments" if quality.is_trial else "this and earlier increments"
    yield f"Older classes go from {before:.0%} to {after:.0%}, on replay windows that {seen} learned from."
    if hurt := [s for s, (was, now) in zip(quality.older, recalls, strict=True) if was - now >= _SHOWN_LOSS]:
        yield _scores(hurt)


def _scores(scores: "list[ClassScore]") -> str:
    return table(
        (
            f"  {score.label}",
            f"{score.after:.0%}" if score.before is None else f"{score.before:.0%} to {score.after:.0%}",
            f"of {score.windows:,}",
        )
        for score in scores
    )


def comparison_text(comparison: "Comparison") -> str:
    best = comparison.best
    heading = "Window", "Delay", "Mean recall", "Time", "Energy", "RAM", "Flash"
    bases = " and by ".join(sorted(set(best.quality.bases.values())))
    lines = [
        table([heading, *map(_tried, comparison.tried)]),
        *(f"{window:,} samples were not tried. {why}" for window, why in comparison.skipped.items()),
        f"Recall is from a short trial of each, on held-out recordings (split by {bases}).",
        "Time and energy for a window, RAM and flash are estimates for an nRF52840.",
        *_chance(best.quality),
        f"The best is --window {best.window} ({best.delay_s:.3g} s): no longer one gains more than a point.",
    ]
    return "\n".join(lines)


def _tried(tried: "Tried") -> tuple[str, ...]:
    row = f"{tried.window:,}", f"{tried.delay_s:.3g} s", f"{tried.mean_recall:.1%}"
    if (cost := tried.cost) is None:
        return *row, "Linux only", "", "", ""
    work = cost.on_nrf52840
    sizes = (f"{size / 1000:.0f} kB" for size in (cost.ram_bytes, cost.flash_bytes))
    return *row, f"{1e3 * work.seconds:.0f} ms", f"{work.energy_mj:.2f} mJ", *sizes
