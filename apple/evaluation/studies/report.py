"""A study's report: one self-contained HTML file."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from apple.evaluation.plots import PLOT_STYLE, render_svg
from apple.evaluation.report import POLICY_COLOURS, render_template
from apple.evaluation.studies.grid import Study
from apple.evaluation.studies.table import (
    Row,
    aggregate_seeds,
    group_by_variant,
    summarize_variants,
)
from apple.files import write_text


def write_study_report(
    path: Path, rows: Sequence[Row], study: Study, description: str, unfinished: Mapping[str, str]
) -> None:
    """Write the table and a score plot. ``unfinished`` maps each missing cell to the reason."""
    page = render_template(
        "study.html",
        table=summarize_variants(rows),
        figure=_plot_scores(rows) if rows else "",
        study=study,
        setting=description,
        unfinished=unfinished,
    )
    write_text(path, page)


def _plot_scores(rows: Sequence[Row]) -> str:
    """Plot each variant's score, as SVG: its seeds, their mean and its interval."""
    variants = group_by_variant(rows)
    colours = dict(
        zip(dict.fromkeys(row["method"] for row in rows), itertools.cycle(POLICY_COLOURS))
    )
    with matplotlib.rc_context(PLOT_STYLE):
        figure = Figure(figsize=(9, 0.8 + 0.26 * len(variants)), layout="constrained")
        axes = figure.subplots()
        for y, seed_rows in enumerate(variants.values()):
            score = aggregate_seeds(seed_rows, "score")
            colour = colours[seed_rows[0]["method"]]
            axes.barh(y, score.high - score.low, 0.35, score.low, color=colour, alpha=0.25)
            axes.plot([row["score"] for row in seed_rows], [y] * len(seed_rows), "|", color=colour)
            axes.plot(score.mean, y, "o", color=colour, markersize=5, clip_on=False)
        axes.set_yticks(np.arange(len(variants)), list(variants))
        axes.set(xlim=(0, 0.5), ylim=(len(variants) - 0.5, -0.5), xlabel="BARN score")
        return render_svg(figure)
