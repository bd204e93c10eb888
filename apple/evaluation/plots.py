"""Figures, as SVG text."""

import io
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

PLOT_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8eaed",
    "font.size": 9,
    "legend.frameon": False,
    "svg.hashsalt": "apple",
    "text.parse_math": False,
}
_METRIC_TITLES = {
    "score": "Score while exploring",
    "success": "Success while exploring",
    "rating": "Mean rating",
}
_CURVE_POINT_COUNT = 25


def plot_learning_curves(
    curves: Mapping[str, Sequence[Mapping[str, float]]], colours: Mapping[str, str]
) -> str:
    """Plot rows of ``metrics.csv``, by policy, against the signal count."""
    titles = {
        metric: title
        for metric, title in _METRIC_TITLES.items()
        if any(metric in row for rows in curves.values() for row in rows)
    }
    if not titles:
        return ""
    with matplotlib.rc_context(PLOT_STYLE):
        figure = Figure(figsize=(3.4 * len(titles), 2.9), layout="constrained")
        lines = {}
        for axes, (metric, title) in zip(
            figure.subplots(1, len(titles), squeeze=False)[0], titles.items(), strict=True
        ):
            for name, rows in curves.items():
                (lines[name],) = axes.plot(
                    *_downsample_curve(rows, metric), color=colours[name], marker=".", markersize=3
                )
            y_max = 1.1 * axes.get_ylim()[1]
            axes.set(title=title, xlabel="Signals", xlim=0, ylim=(0, y_max))
            axes.xaxis.set_major_formatter(matplotlib.ticker.EngFormatter(sep=""))
        figure.legend(list(lines.values()), list(lines), loc="outside lower center", ncols=4)
        return render_svg(figure)


def render_svg(figure: Figure) -> str:
    """Return ``figure`` as an ``<svg>`` element. The output is deterministic."""
    buffer = io.StringIO()
    figure.savefig(
        buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
    )
    return buffer.getvalue()[buffer.getvalue().index("<svg") :]


def _downsample_curve(
    rows: Sequence[Mapping[str, float]], metric: str
) -> tuple[list[float], list[float]]:
    """Return signal counts and means of ``metric``, over about ``_CURVE_POINT_COUNT`` row groups.

    Episode metrics are weighted by each row's episode count.
    """
    rows = [row for row in rows if metric in row]
    signal_counts = []
    means = []
    for group in itertools.batched(rows, max(1, len(rows) // _CURVE_POINT_COUNT), strict=False):
        weights = [1.0 if metric == "rating" else max(row.get("episodes", 1), 1) for row in group]
        signal_counts.append(group[-1]["signals"])
        means.append(float(np.average([row[metric] for row in group], weights=weights)))
    return signal_counts, means
