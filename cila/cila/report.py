"""An evaluation as one HTML page that needs no script, font or network."""

from collections.abc import Iterator
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

import numpy as np

from cila.errors import InputError
from cila.evaluation import Evaluation, FileResult, map_of
from cila.files import write_atomically
from cila.signal import Signal

_MARK = b'<!doctype html>\n<meta name="generator" content="Cila">'
_MAP_SIZE, _TRACE_WIDTH, _TRACE_HEIGHT = (720, 440), 480, 36
_MOST_CHANNELS = 6


def write_report(path: Path | str, evaluation: Evaluation, signal: Signal, title: str) -> None:
    """It replaces only an earlier report."""
    check_report_path(path := Path(path))
    page = Template(files("cila").joinpath("report.html").read_text("utf-8")).substitute(
        title=escape(title),
        recall=f"{evaluation.mean_recall:.1%}",
        windows=f"{sum(sum(row.values()) for row in evaluation.confusion.values()):,}",
        advice="".join(f"<li>{escape(each.replace('`', ''))}</li>" for each in evaluation.advice),
        matrix="".join(_matrix(evaluation)),
        map="".join(_map(evaluation)),
        files="".join(_file(each, signal) for each in evaluation.worst_files)
        or "<p>No window of a learned class was wrong.</p>",
    )
    write_atomically(path, page.encode(errors="backslashreplace"))


def check_report_path(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report's name ends in .html; try {path.with_suffix('.html')}.")
    if path.exists() and not _MARK.startswith(path.read_bytes()[: len(_MARK)]):
        raise InputError(f"{path} is not a Cila report; remove it, or choose another name.")


def _matrix(evaluation: Evaluation) -> Iterator[str]:
    answers, recall = evaluation.answers, evaluation.recall
    headings = "".join(f"<th scope=col><span>{escape(answer)}</span></th>" for answer in answers)
    yield f"<thead><tr><th></th><th scope=col>recall</th>{headings}</tr></thead>"
    for truth, row in evaluation.confusion.items():
        yield f"<tr><th scope=row>{escape(truth)}</th><td>{recall[truth]:.0%}</td>"
        total = sum(row.values())
        for answer in answers:
            count, kind = row.get(answer, 0), "right" if answer == truth else "wrong"
            yield f'<td class={kind} style="--share: {count / total:.2f}">{count or ""}</td>'
        yield "</tr>"


def _map(evaluation: Evaluation) -> Iterator[str]:
    places = (0.08 + 0.84 * map_of(evaluation.points)) * _MAP_SIZE
    colours = {truth: _colour(number) for number, truth in enumerate(evaluation.confusion)}
    yield f'<svg class=map viewBox="0 0 {_MAP_SIZE[0]} {_MAP_SIZE[1]}" role=img aria-label="The embeddings">'
    for (truth, answer, _), (x, y) in zip(evaluation.points, places, strict=True):
        paint = f'fill="{colours[truth]}"' if answer == truth else f'fill=none stroke="{colours[truth]}"'
        hint = escape(truth if answer == truth else f"{truth}, taken for {answer}")
        yield f'<circle cx="{x:.0f}" cy="{y:.0f}" r="3" {paint}><title>{hint}</title></circle>'
    yield "</svg><ul class=legend>"
    yield from (f'<li style="--colour: {colour}">{escape(truth)}</li>' for truth, colour in colours.items())
    yield "</ul>"


def _colour(number: int) -> str:
    """Steps of the golden angle keep any number of hues apart."""
    return f"hsl({(210 + 137.5 * number) % 360:.0f} 70% {42 + 13 * (number // 8 % 2)}%)"


def _file(result: FileResult, signal: Signal) -> str:
    summary = (
        f"Labelled <b>{escape(result.label)}</b>. {result.wrong:,} of {result.answers.total():,} windows are "
        f"wrong, most often as <b>{escape(result.mistaken_for)}</b>."
    )
    summary += " <mark>Likely mislabelled</mark>" if result.likely_label else ""
    traces = ""
    if worst := result.worst:
        summary += f" This one starts at {worst.start_s:g} s."
        rows = zip(signal.channels[:_MOST_CHANNELS], worst.window, strict=False)
        traces = "".join(f"<dt>{escape(channel)}</dt><dd>{_trace(samples)}</dd>" for channel, samples in rows)
    return f"<article><h3>{escape(result.file)}</h3><p>{summary}</p><dl>{traces}</dl></article>"


def _trace(samples: np.ndarray) -> str:
    """Each column shows its least and greatest sample, so that a fast signal keeps its outline."""
    low, high = float(samples.min()), float(samples.max())
    if len(samples) == 1:
        return f"{low:.4g}"
    columns = np.array_split((high - samples) / (high - low or 1), min(len(samples), _TRACE_WIDTH))
    points = " ".join(
        f"{number * _TRACE_WIDTH / (len(columns) - 1):.0f},{2 + y * (_TRACE_HEIGHT - 4):.0f}"
        for number, column in enumerate(columns)
        for y in dict.fromkeys((column.min(), column.max()))
    )
    box = f'viewBox="0 0 {_TRACE_WIDTH} {_TRACE_HEIGHT}" preserveAspectRatio=none'
    return f'<svg {box}><polyline points="{points}"/></svg><small>{low:.3g} to {high:.3g}</small>'
