"""Redraw the docs' figures and tables from the results: ``python experiments/redraw.py``.

Each ``results/NAME.csv`` is a copy of the ``results.csv`` of ``apple study experiments/NAME.gin``.
``results/talk.csv`` holds the percentages that were read off the chart in the APPLE talk.
"""

import argparse
import math
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from apple.evaluation.plots import PLOT_STYLE, render_svg
from apple.evaluation.report import POLICY_COLOURS
from apple.evaluation.studies.table import (
    METRIC_FORMATS,
    TIMING_COLUMNS,
    Row,
    aggregate_seeds,
    group_by_variant,
    read_table,
    summarize_variants,
)
from apple.files import read_csv, write_csv, write_text

EXPERIMENTS_DIRECTORY = Path(__file__).parent
BASELINES = {"default": "default", "appli": "APPLI", "applr": "APPLR"}
LEVELS = {"2": "2", "3": "3", "5": "5", "10": "10", "None": "∞"}
EXTRA_COLUMNS = {"paper": TIMING_COLUMNS, "criteria": ("clearance", "roughness")}
"""The last columns of a study's table, if not the collisions while learning."""
_BAR_WIDTH = 0.27


def plot_talk_comparison(rows: list[Row]) -> Figure:
    """Plot the fraction of worlds where APPLE is better, and worse, with the talk's values."""
    variants = group_by_variant(rows)
    talk = {
        (x["method"], x["baseline"], x["levels"]): x
        for x in read_csv(EXPERIMENTS_DIRECTORY / "results/talk.csv")
    }
    figure = Figure(figsize=(9, 5.6), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True, sharey=True)
    marker_style = {
        "marker": "D",
        "markersize": 4,
        "color": "black",
        "markerfacecolor": "white",
        "ls": "",
    }
    for axes_row, verdict in zip(panels, ("better", "worse"), strict=True):
        for axes, method in zip(axes_row, ("discrete", "continuous"), strict=True):
            seeds = [variants.get(f"{method} levels={levels}", []) for levels in LEVELS]
            for i, baseline in enumerate(BASELINES):
                column = f"{verdict}_than_{baseline}"
                x = np.arange(len(LEVELS)) + (i - 1) * _BAR_WIDTH
                percentages = [
                    100 * aggregate_seeds(s, column).mean if s else math.nan for s in seeds
                ]
                axes.bar(x, percentages, _BAR_WIDTH, color=POLICY_COLOURS[i])
                talk_percentages = [
                    float(talk[method, baseline, levels][verdict]) for levels in LEVELS
                ]
                axes.plot(x, talk_percentages, **marker_style)
            axes.set_title(f"{method.capitalize()} APPLE is significantly {verdict}")
            axes.set_xticks(range(len(LEVELS)), LEVELS.values())
            axes.grid(visible=False, axis="x")
        axes_row[0].set_ylabel("% of test worlds")
    for axes in panels[-1]:
        axes.set_xlabel("Feedback levels")
    legend_handles = [
        Patch(color=POLICY_COLOURS[i], label=f"than {name}, here")
        for i, name in enumerate(BASELINES.values())
    ]
    legend_handles.append(Line2D([], [], label="in the talk (2.5M signals)", **marker_style))
    figure.legend(handles=legend_handles, loc="outside lower center", ncols=4)
    return figure


def plot_sweep(rows: list[Row], swept_key: str, label: str, is_log_scale: bool = False) -> Figure:
    """Plot each method's score against a swept value. A method without one is a horizontal line."""
    figure = Figure(figsize=(7.5, 3.2), layout="constrained")
    axes = figure.subplots()
    methods = dict.fromkeys(row["method"] for row in rows)
    for method, colour in zip(methods, POLICY_COLOURS[1:], strict=False):
        method_rows = [row for row in rows if row["method"] == method]
        if not method_rows[0][swept_key]:
            axes.axhline(
                aggregate_seeds(method_rows, "score").mean,
                color=colour,
                ls="--",
                lw=1,
                label=method,
            )
            continue
        variants = group_by_variant(method_rows).values()
        means = [(float(x[0][swept_key]), aggregate_seeds(x, "score").mean) for x in variants]
        axes.plot(*zip(*means, strict=True), "o-", color=colour, markersize=4, label=method)
        axes.plot(
            [float(x[swept_key]) for x in method_rows],
            [x["score"] for x in method_rows],
            "_",
            color=colour,
        )
    axes.set(xlabel=label, ylabel="BARN score", xscale="log" if is_log_scale else "linear")
    axes.set_ylim(top=0.5)
    if is_log_scale:
        axes.xaxis.set_major_formatter("{x:,.0f}")
    figure.legend(loc="outside right upper")
    return figure


def plot_behaviour(rows: list[Row]) -> Figure:
    """Plot how each variant drives: a dot per seed, and a line at their mean."""
    variants = group_by_variant(rows)
    figure = Figure(figsize=(9, 2.2), layout="constrained")
    measures = ("time", "clearance", "roughness")
    for axes, measure in zip(figure.subplots(1, 3, sharey=True), measures, strict=True):
        for y, (seeds, colour) in enumerate(
            zip(variants.values(), POLICY_COLOURS[1:], strict=False)
        ):
            axes.plot([row[measure] for row in seeds], [y] * len(seeds), ".", color=colour)
            axes.plot(aggregate_seeds(seeds, measure).mean, y, "|", color=colour, markersize=16)
        axes.set_yticks(range(len(variants)), [f"Rated for {name}" for name in variants])
        axes.set(xlabel=METRIC_FORMATS[measure][0], ylim=(len(variants) - 0.5, -0.5))
        axes.locator_params(axis="x", nbins=4)
    return figure


CHARTS = {
    "paper": plot_talk_comparison,
    "signals": lambda rows: plot_sweep(rows, "Experiment.signals", "Signals", is_log_scale=True),
    "mistakes": lambda rows: plot_sweep(rows, "Mistakes.rate", "Fraction of wrong ratings"),
    "delay": lambda rows: plot_sweep(rows, "Delay.median", "The rater's median delay (s)"),
    "criteria": plot_behaviour,
}


def redraw_figures(results: Path, output_directory: Path) -> None:
    """Write each study's score table, and its chart if it has one, into ``output_directory``."""
    for path in sorted(set(results.glob("*.csv")) - {results / "talk.csv"}):
        rows = read_table(path)
        extra_columns = EXTRA_COLUMNS.get(path.stem, ["training_collisions"])
        header, *lines = summarize_variants(rows, comparisons=False, extra_columns=extra_columns)
        write_csv(output_directory / f"{path.stem}-scores.csv", header, lines)
        if path.stem in CHARTS:
            with matplotlib.rc_context(PLOT_STYLE):
                write_text(
                    output_directory / f"{path.stem}-chart.svg", render_svg(CHARTS[path.stem](rows))
                )
        print(f"Drew {path.stem} into {output_directory}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--results", type=Path, default=EXPERIMENTS_DIRECTORY / "results", help="the tables"
    )
    parser.add_argument(
        "--out",
        dest="output_directory",
        type=Path,
        default=EXPERIMENTS_DIRECTORY.parent / "docs" / "figures",
    )
    redraw_figures(**vars(parser.parse_args()))
