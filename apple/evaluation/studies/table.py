"""A study's table: a row per cell, and aggregates over each variant's seeds."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from apple.evaluation.results import Results
from apple.evaluation.statistics import Interval, compute_mean_interval, compute_significant_signs
from apple.evaluation.studies.plan import CellPlan
from apple.files import read_csv, translate_decode_errors, write_csv

Row = dict[str, Any]
BETTER_PREFIX = "better_than_"
WORSE_PREFIX = "worse_than_"
METRIC_FORMATS = {
    "time": ("Time (s)", ".1f"),
    "clearance": ("Clearance (m)", ".3f"),
    "roughness": ("Roughness (m/s²)", ".2f"),
    "training_collisions": ("Collisions while learning", ".1f"),
    "wall_seconds": ("Wall (s)", ",.0f"),
    "cpu_seconds": ("CPU (s)", ",.0f"),
}
"""The title and format of each column that a summary can append."""
TIMING_COLUMNS = ("wall_seconds", "cpu_seconds")
_REQUIRED_COLUMNS = ("cell", "method", "settings", "seed", "score")
"""The required columns, which are also the header of an empty table."""


class CellMetrics(NamedTuple):
    """The measurements of a finished cell."""

    results: Results
    seconds: dict[str, dict[str, float]]
    """The wall and CPU seconds of each of its stages."""
    training_collisions: int


def build_rows(finished: Mapping[CellPlan, CellMetrics]) -> list[Row]:
    """Return a row for each finished cell, with the seeds of a variant together."""
    variants: dict[str, list[CellPlan]] = {}
    for plan in finished:
        variants.setdefault(plan.cell.variant, []).append(plan)
    swept = dict.fromkeys((key for plan in finished for key in plan.cell.swept), "")
    rows = []
    for plan in (plan for plans in variants.values() for plan in plans):
        cell = plan.cell
        results, seconds, collisions = finished[plan]
        row: Row = {"cell": cell.name, "method": cell.method, "settings": cell.settings}
        row |= swept | cell.swept | {"seed": cell.seed}
        row["signals"] = 0 if cell.control else plan.experiment.signals
        row |= _compute_means(results)
        for name in plan.study.baselines:
            baseline_results = {
                other.cell.seed: finished[other].results for other in variants.get(name, [])
            }
            other = baseline_results.get(cell.seed, next(iter(baseline_results.values()), None))
            fractions = _compare_times(results, None if name == cell.variant else other)
            row[BETTER_PREFIX + name], row[WORSE_PREFIX + name] = fractions
        row["training_collisions"] = collisions
        row["training_seconds"] = seconds.get("training", {}).get("wall", 0.0)
        for clock in ("wall", "cpu"):
            row[f"{clock}_seconds"] = sum(stage[clock] for stage in seconds.values())
        rows.append({key: round(x, 4) if isinstance(x, float) else x for key, x in row.items()})
    return rows


def _compute_means(results: Results) -> Row:
    """Return the means of the summary statistics, clearance and roughness."""
    policy = results.policies[0]
    row = {name: interval.mean for name, interval in results.summary(policy)._asdict().items()}
    clearance, roughness = results.behaviour(policy)
    return row | {"clearance": clearance.mean, "roughness": roughness.mean}


def _compute_mean(values: Any) -> float:
    return float(values.mean()) if len(values) else math.nan


def _compare_times(results: Results, other: Results | None) -> tuple[float, float]:
    if other is None or other.worlds != results.worlds:
        return math.nan, math.nan
    times = [x.penalised_times(x.policies[0]) for x in (results, other)]
    if times[0].shape[1] < 2:  # The t-test needs at least two runs per world.
        return math.nan, math.nan
    signs = compute_significant_signs(*times)
    return _compute_mean(signs < 0), _compute_mean(signs > 0)


def write_table(path: Path, rows: Sequence[Row]) -> None:
    """Write rows as CSV, in which NaN is an empty cell."""
    cells = (["" if x != x else x for x in row.values()] for row in rows)
    write_csv(path, list(rows[0]) if rows else _REQUIRED_COLUMNS, cells)


def read_table(path: str | Path) -> list[Row]:
    """Read a study's ``results.csv``. Measures are floats; names and swept values stay text."""
    rows: list[Row] = list(read_csv(Path(path), _REQUIRED_COLUMNS))
    with translate_decode_errors(str(path)):
        for row in rows:
            numeric_columns = list(row)[list(row).index("seed") :]
            row |= {key: float(row[key] or "nan") for key in numeric_columns}
    return rows


def group_by_variant(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """Return the rows of each variant, one per seed."""
    variants: dict[str, list[Row]] = {}
    for row in rows:
        variants.setdefault(f"{row['method']} {row['settings']}".strip(), []).append(row)
    return variants


def aggregate_seeds(rows: Sequence[Row], column: str) -> Interval:
    """Return the mean of a column over a variant's seeds, with its 95% t interval."""
    values = np.array([[row[column] for row in rows]], float)
    return compute_mean_interval(values, ~np.isnan(values))


def summarize_variants(
    rows: Sequence[Row], comparisons: bool = True, extra_columns: Sequence[str] = TIMING_COLUMNS
) -> list[list[str]]:
    """Return a header and a text row per variant, with ``extra_columns`` appended."""
    columns = rows[0] if rows and comparisons else ()
    baselines = [
        key.removeprefix(BETTER_PREFIX) for key in columns if key.startswith(BETTER_PREFIX)
    ]
    header = ["Variant", "Seeds", "Score (95% interval)", "Success", "Collision", "Time (s)"]
    header += [f"Better / worse than {name}" for name in baselines]
    lines = [[*header, *(METRIC_FORMATS[column][0] for column in extra_columns)]]

    def format_mean(seed_rows: list[Row], column: str, format_spec: str) -> str:
        return (
            aggregate_seeds(seed_rows, column)._replace(low=math.nan).format_estimate(format_spec)
        )

    for variant, seed_rows in group_by_variant(rows).items():
        score = aggregate_seeds(seed_rows, "score")
        fractions = [
            [format_mean(seed_rows, x + name, ".0%") for x in (BETTER_PREFIX, WORSE_PREFIX)]
            for name in baselines
        ]
        lines.append(
            [
                variant,
                str(len(seed_rows)),
                score._replace(high=min(score.high, 0.5)).format_estimate(".3f"),
                *(format_mean(seed_rows, column, ".1%") for column in ("success", "collision")),
                format_mean(seed_rows, "time", ".1f"),
                *("-" if "-" in pair else " / ".join(pair) for pair in fractions),
                *(
                    format_mean(seed_rows, column, METRIC_FORMATS[column][1])
                    for column in extra_columns
                ),
            ]
        )
    return lines
