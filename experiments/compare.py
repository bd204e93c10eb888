"""Compare two variants of a study: ``python experiments/compare.py STUDY_DIRECTORY A B``.

Both the worlds and the training seeds are samples, so the interval includes the variance of both.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import stats

import apple
from apple.evaluation.studies.table import group_by_variant, read_table


def read_world_means(study: Path, variant: str, measure: str) -> np.ndarray:
    """Return a variant's mean in each world, shape ``(seeds, worlds)``."""
    rows = group_by_variant(read_table(study / "results.csv"))[variant]
    cells = [apple.Results.read_csv(study / "cells" / x["cell"] / "episodes.csv") for x in rows]
    return np.array([cell.column(cell.policies[0], measure).mean(axis=1) for cell in cells])


def compare_variants(study: Path, first: str, second: str, measure: str) -> str:
    """Return the difference of the means, with Welch and Satterthwaite's 95% interval."""
    first_means, second_means = (read_world_means(study, name, measure) for name in (first, second))
    samples = [
        first_means.mean(axis=0) - second_means.mean(axis=0),
        *(x.mean(axis=1) for x in (first_means, second_means) if len(x) > 1),
    ]
    sizes = np.array([len(sample) for sample in samples])
    variances = np.array([sample.var(ddof=1) for sample in samples]) / sizes
    t_distribution = stats.t(variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum())
    difference = samples[0].mean()
    standard_error = np.sqrt(variances.sum())
    low, high = difference + standard_error * np.array(t_distribution.interval(0.95))
    p_value = 2 * t_distribution.sf(abs(difference) / standard_error)
    return (
        f"{measure}, {first} less {second}: {difference:.4f} "
        f"({low:.4f} to {high:.4f}), p {p_value:.2g}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("first", help="a variant, such as 'recommended signals=100000'")
    parser.add_argument("second")
    parser.add_argument("--measure", default="score", choices=("score", "clearance", "roughness"))
    print(compare_variants(**vars(parser.parse_args())))
