"""The episodes of an evaluation, and their summary statistics."""

import functools
import itertools
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import numpy as np
from rich.console import Console
from rich.table import Table
from rich.text import Text

from apple.evaluation.statistics import (
    Interval,
    compute_mean_interval,
    compute_rate_interval,
    compute_significant_signs,
)
from apple.files import read_csv, translate_decode_errors, write_csv
from apple.records import Episode
from apple.runtime.checks import FloatArray, check_choice

_PROTOCOL_COLUMNS = {
    "policy": ("policy", str),
    "world": ("world", str),
    "run": ("run", int),
    "outcome": ("outcome", str),
    "time": ("time", float),
    "score": ("score", float),
}
"""The schema of ``episodes.csv``: each required column's :class:`Episode` field and type."""
_ALL_COLUMNS = _PROTOCOL_COLUMNS | {
    "clearance": ("clearance", float),
    "roughness": ("roughness", float),
}
_OUTCOMES = ("succeeded", "collided", "timeout")
_MAX_SCORE = 0.5


class Summary(NamedTuple):
    """A policy's statistics, each with its 95% confidence interval."""

    score: Interval
    success: Interval
    collision: Interval
    timeout: Interval
    time: Interval
    """The mean time of successful episodes, in seconds."""

    def format_cells(self) -> list[str]:
        """Return each estimate as text, in the order of ``SUMMARY_HEADERS``."""
        format_specs = (".3f", ".1%", ".1%", ".1%", ".1f")
        return list(map(Interval.format_estimate, self, format_specs, strict=True))


SUMMARY_HEADERS = ("Score", "Success", "Collision", "Timeout", "Time (s)")


@attrs.frozen(slots=False, repr=False)
class Results:
    """Episodes in the order of policy, world and run. Printing it gives a table."""

    episodes: tuple[Episode, ...]
    time_limit: float = 100.0
    simulated_seconds: float = 0.0

    @functools.cached_property
    def policies(self) -> list[str]:
        """The policies' names."""
        return list(dict.fromkeys(episode.policy for episode in self.episodes))

    @functools.cached_property
    def worlds(self) -> list[str]:
        """The worlds' names."""
        return list(dict.fromkeys(episode.world for episode in self.episodes))

    @property
    def baseline(self) -> str:
        """The reference for comparisons. It is ``default`` if evaluated, else the first policy."""
        return "default" if "default" in self.policies else self.policies[0]

    def column(self, policy: str, name: str) -> Any:
        """Return one field of a policy's episodes, shape ``(worlds, runs)``."""
        check_choice("policy", policy, self.policies)
        values = [getattr(episode, name) for episode in self.episodes if episode.policy == policy]
        return np.reshape(values, (len(self.worlds), -1))

    def penalised_times(self, policy: str) -> FloatArray:
        """Return the times, shape ``(worlds, runs)``, a failure counted as the time limit."""
        return np.where(
            self.column(policy, "outcome") == "succeeded",
            self.column(policy, "time"),
            self.time_limit,
        )

    def summary(self, policy: str) -> Summary:
        """Return a policy's score, rates and time."""
        outcomes = self.column(policy, "outcome")
        success, collision, timeout = (compute_rate_interval(outcomes == x) for x in _OUTCOMES)
        score = compute_mean_interval(self.column(policy, "score"))
        score = score._replace(high=min(score.high, _MAX_SCORE))
        time = compute_mean_interval(self.column(policy, "time"), outcomes == "succeeded")
        return Summary(score, success, collision, timeout, time)

    def behaviour(self, policy: str) -> tuple[Interval, Interval]:
        """Return a policy's mean clearance and roughness, over the episodes that have them."""
        clearance = self.column(policy, "clearance")
        roughness = self.column(policy, "roughness")
        return (
            compute_mean_interval(clearance, ~np.isnan(clearance)),
            compute_mean_interval(roughness, ~np.isnan(roughness)),
        )

    def compare(self, policy: str, baseline: str) -> tuple[float, float]:
        """Return the fractions of worlds where ``policy`` is significantly faster, and slower."""
        signs = compute_significant_signs(
            self.penalised_times(policy), self.penalised_times(baseline)
        )
        return float((signs < 0).mean()), float((signs > 0).mean())

    def write_csv(self, path: str | Path, behaviour: bool = False) -> None:
        """Write ``episodes.csv``. With ``behaviour``, add the clearance and roughness columns."""
        columns = _ALL_COLUMNS if behaviour else _PROTOCOL_COLUMNS
        rows = (
            [getattr(episode, field) for field, _ in columns.values()] for episode in self.episodes
        )
        write_csv(Path(path), list(columns), rows)

    @classmethod
    def read_csv(cls, path: str | Path, time_limit: float = 100.0) -> Results:
        """Read :meth:`write_csv`'s file, in any row order. A missing optional column is NaN."""
        with translate_decode_errors(str(path)):
            episodes = list(map(_parse_episode, read_csv(Path(path), list(_PROTOCOL_COLUMNS))))
            if not episodes:
                raise ValueError("it has no episodes")
            episodes_by_key = {(x.policy, x.world, x.run): x for x in episodes}
            policies, worlds, runs = map(dict.fromkeys, zip(*episodes_by_key, strict=True))
            expected_count = len(policies) * len(worlds) * len(runs)
            if not len(episodes) == len(episodes_by_key) == expected_count:
                raise ValueError(
                    f"a row is missing or repeated: expected {expected_count} rows (one per "
                    f"policy, world and run), found {len(episodes)}, {len(episodes_by_key)} unique"
                )
        keys = itertools.product(policies, worlds, sorted(runs))
        return cls(tuple(episodes_by_key[key] for key in keys), time_limit)

    def __repr__(self) -> str:
        comparison_header = f"Better / worse than {self.baseline}"
        rows = [["Policy", "Score (95% interval)", *SUMMARY_HEADERS[1:], comparison_header]]
        has_multiple_runs = len(self.episodes) > len(self.policies) * len(self.worlds)
        for policy in self.policies:
            score, *other_cells = self.summary(policy).format_cells()
            comparison = "-"
            if has_multiple_runs and policy != self.baseline:
                comparison = "{:.0%} / {:.0%} of worlds".format(
                    *self.compare(policy, self.baseline)
                )
            rows.append([policy, score, *(cell.split(" (")[0] for cell in other_cells), comparison])
        return format_table(rows)


def _parse_episode(row: Mapping[str, str]) -> Episode:
    values = {
        field: field_type(row[column])
        for column, (field, field_type) in _ALL_COLUMNS.items()
        if column in row
    }
    episode = Episode(**values)
    if episode.outcome not in _OUTCOMES:
        raise ValueError(f"outcome must be one of {', '.join(_OUTCOMES)}, not {episode.outcome!r}")
    return episode


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Return ``rows`` as plain text in left-aligned columns, independent of the terminal."""
    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*map(Text, row))  # A str would be parsed as markup.
    lines = Console(width=sys.maxsize, height=len(rows)).render_lines(table, pad=False)
    return "\n".join("".join(segment.text for segment in line).rstrip() for line in lines)
