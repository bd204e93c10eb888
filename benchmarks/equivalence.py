"""Check that the two planning rates give the same scores, and the two sets of worlds too.

Usage: python -m benchmarks.equivalence BARN_DIRECTORY RUN

Prints a JSON line for each: both mean scores, and their difference with its 95% interval.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from scipy import stats

import apple

SHORT_LOOKAHEAD = {"max_vel_x": 2.0, "max_vel_theta": 2.0, "sim_time": 0.8}


def compute_world_scores(
    policy: apple.ParameterPolicy, worlds: list, run_count: int, rates: str = "fast"
) -> np.ndarray:
    """Return the mean score in each world."""
    results = apple.evaluate(
        {"p": policy}, worlds, run_count, robot=apple.Robot().with_rates(rates)
    )
    return results.column("p", "score").mean(axis=1)


def print_comparison(
    compared: str, policy: str, first_scores: np.ndarray, second_scores: np.ndarray, is_paired: bool
) -> None:
    """Print one comparison."""
    test = (
        stats.ttest_rel(first_scores, second_scores)
        if is_paired
        else stats.ttest_ind(first_scores, second_scores, equal_var=False)
    )
    values = np.round(
        [
            first_scores.mean(),
            second_scores.mean(),
            first_scores.mean() - second_scores.mean(),
            *test.confidence_interval(),
        ],
        3,
    ).tolist()
    line = {
        "compared": compared,
        "policy": policy,
        "scores": values[:2],
        "difference": values[2],
        "interval": values[3:],
    }
    print(json.dumps(line), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("run", type=Path)
    parser.add_argument("--runs", type=int, default=6)
    options = parser.parse_args()
    fixed_policies = {
        "default": apple.FixedPolicy(),
        "short look-ahead": apple.FixedPolicy(SHORT_LOOKAHEAD),
    }
    test_worlds = apple.load_worlds(options.directory, "test")
    for name, policy in (fixed_policies | {"learned": apple.load_policy(options.run)}).items():
        print_comparison(
            "fast, barn",
            name,
            *(
                compute_world_scores(policy, test_worlds, options.runs, rates)
                for rates in ("fast", "barn")
            ),
            True,
        )
    for name, policy in fixed_policies.items():
        score_pair = (
            compute_world_scores(policy, apple.load_worlds(path), 1)
            for path in (None, options.directory)
        )
        print_comparison("generated, official", name, *score_pair, False)
