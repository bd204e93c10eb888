"""Confidence intervals and t-tests. Runs in one world are correlated, so a world is a cluster."""

import math
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import stats

from apple.runtime.checks import BoolArray, FloatArray

SIGNIFICANCE_LEVEL = 0.05
_MIN_STANDARD_ERROR = 1e-9
"""Keeps the t statistic of constant samples finite, and that of a rounding error near zero."""


class Interval(NamedTuple):
    """An estimate with its 95% confidence interval; NaN where there are too few samples."""

    mean: float
    low: float
    high: float

    def format_estimate(self, format_spec: str) -> str:
        """Return ``mean (low to high)``, each number formatted with ``format_spec``."""
        if math.isnan(self.mean):
            return "-"
        mean, low, high = (format(value, format_spec) for value in self)
        return mean if math.isnan(self.low) else f"{mean} ({low} to {high})"


def compute_mean_interval(values: FloatArray, mask: BoolArray | None = None) -> Interval:
    """Return the mean of ``values``, shape ``(worlds, runs)``, with a t interval.

    Only elements where ``mask`` is true count. The interval is clustered by world; with one world,
    each run is a cluster.
    """
    mask = np.ones(values.shape, bool) if mask is None else mask
    if len(values) == 1:
        values = values.T
        mask = mask.T
    has_samples = mask.any(axis=1)
    cluster_sums = np.where(mask, values, 0).sum(axis=1)[has_samples]
    cluster_sizes = mask.sum(axis=1)[has_samples]
    cluster_count = len(cluster_sizes)
    mean = float(cluster_sums.sum() / mask.sum()) if cluster_count else math.nan
    if cluster_count < 2:
        return Interval(mean, math.nan, math.nan)
    squared_residual = ((cluster_sums - mean * cluster_sizes) ** 2).sum()
    standard_error = math.sqrt(squared_residual * cluster_count / (cluster_count - 1)) / mask.sum()
    half_width = float(stats.t.ppf(1 - SIGNIFICANCE_LEVEL / 2, cluster_count - 1) * standard_error)
    return Interval(mean, max(mean - half_width, 0.0), mean + half_width)


def compute_rate_interval(events: BoolArray) -> Interval:
    """Return the rate of ``events``, shape ``(worlds, runs)``, with a clustered Wilson interval."""
    rate = float(events.mean())
    effective_size = float(events.size)
    if len(events) > 1:
        variance = events.mean(axis=1).var(ddof=1) / len(events)
        if variance > 0:
            effective_size = min(effective_size, rate * (1 - rate) / variance)
    # SciPy's Wilson interval takes only an integer sample size.
    weight = float(stats.norm.ppf(1 - SIGNIFICANCE_LEVEL / 2) ** 2 / effective_size)
    centre = (rate + weight / 2) / (1 + weight)
    half_width = math.sqrt(weight * (rate * (1 - rate) + weight / 4)) / (1 + weight)
    low = min(max(centre - half_width, 0.0), rate)
    high = max(min(centre + half_width, 1.0), rate)
    return Interval(rate, low, high)


def compute_significant_signs(samples: FloatArray, baseline_samples: FloatArray) -> FloatArray:
    """Return, per row, the sign of the difference of means if Welch's t-test is significant, or 0.

    Both arrays have shape ``(worlds, runs)``. The sign is -1 where ``samples`` has the lower mean.
    """
    if min(samples.shape[1], baseline_samples.shape[1]) < 2:
        return np.zeros(len(samples))
    t_statistics, p_values = _run_welch_test(samples, baseline_samples)
    return np.where(p_values < SIGNIFICANCE_LEVEL, np.sign(t_statistics), 0)


def compute_paired_p_value(differences: FloatArray) -> float:
    """Return the two-sided p-value of a paired t-test on ``differences``; 1 for a single pair."""
    if len(differences) < 2:
        return 1.0
    # Against a constant sample, Welch's test equals the one-sample test.
    return float(_run_welch_test(differences, np.zeros_like(differences)).pvalue)


def _run_welch_test(samples: FloatArray, baseline_samples: FloatArray) -> Any:
    """Test along the last axis. Unlike ``ttest_ind``, this accepts samples with zero variance."""
    sample_count = samples.shape[-1]
    return stats.ttest_ind_from_stats(
        mean1=samples.mean(axis=-1),
        std1=np.maximum(samples.std(axis=-1, ddof=1), _MIN_STANDARD_ERROR * sample_count**0.5),
        nobs1=sample_count,
        mean2=baseline_samples.mean(axis=-1),
        std2=baseline_samples.std(axis=-1, ddof=1),
        nobs2=baseline_samples.shape[-1],
        equal_var=False,
    )
