"""CSV export of logged ratings."""

import collections
import datetime
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from apple.feedback.log import RatingLog
from apple.files import write_csv

_COLUMNS = ("session", "decision", "time", "world", "rating", "source", "name", "undone")


def export_ratings(logs: Sequence[RatingLog], path: str | Path) -> None:
    """Write a CSV file with a row for each press, and for each silence that counts as a rating."""
    parameter_names = list(dict.fromkeys(name for log in logs for name in log.names))
    write_csv(
        Path(path),
        [*_COLUMNS, *parameter_names],
        (row for log in logs for row in _generate_rows(log, parameter_names)),
    )


def _generate_rows(log: RatingLog, parameter_names: list[str]) -> Iterator[list[Any]]:
    session_name = log.path.resolve().parent.name
    presses = collections.defaultdict(list)
    for press in log.rows("SELECT * FROM presses ORDER BY id"):
        presses[press["decision"]].append(
            [press[key] for key in ("time", "value", "source", "name", "undone")]
        )
    # A running session may insert decisions between the two queries.
    decisions = log.rows("SELECT * FROM decisions ORDER BY number")
    for decision, rating in zip(decisions, log.ratings(), strict=False):
        rating_rows = presses[decision["number"]]
        if not np.isnan(rating) and all(undone for *_, undone in rating_rows):
            rating_rows.append(
                [decision["watched_until"] or decision["time"], rating, "silence", "", 0]
            )
        parameter_values = dict(zip(log.names, json.loads(decision["parameters"]), strict=True))
        for unix_time, *rating_columns in rating_rows:
            timestamp = datetime.datetime.fromtimestamp(unix_time, datetime.UTC)
            yield [
                *(session_name, decision["number"], timestamp.isoformat(timespec="milliseconds")),
                *(decision["world"], *rating_columns),
                *(parameter_values.get(name, "") for name in parameter_names),
            ]
