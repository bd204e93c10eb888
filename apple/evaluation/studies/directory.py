"""A study's output directory. Each cell is stored atomically."""

import contextlib
import itertools
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from apple.evaluation.results import Results
from apple.evaluation.studies.jobs import Files, read_files, read_seconds, write_files
from apple.evaluation.studies.plan import CellPlan
from apple.evaluation.studies.table import CellMetrics
from apple.files import (
    check_writable,
    lock_directory,
    read_json,
    read_text,
    translate_decode_errors,
    write_text,
)
from apple.methods.training.runs import Run
from apple.runtime.checks import InputError

FORMAT = 1
_RECORD_SCHEMA = {
    "format": float,
    "bound": [str],
    "values": {"*": str},
    "training": dict,
    "evaluation": dict,
}


class StudyDirectory:
    """Finished cells in ``cells``, errors in ``failed``, and outdated cells in ``replaced``."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        check_writable(self.path)
        if (self.path / "study.json").exists():
            read_json(self.path / "study.json", FORMAT)
        elif any(self.path.glob("[!.]*")):
            raise InputError(f"{path} is not empty and has no study.json. Choose another --out.")

    @contextlib.contextmanager
    def acquire_lock(self, config_text: str) -> Iterator[None]:
        """Lock the directory against other processes, and store ``config_text`` in it."""
        with lock_directory(self.path, "A study is running"):
            write_text(self.path / "study.json", json.dumps({"format": FORMAT}) + "\n")
            write_text(self.path / "study.gin", config_text + "\n")
            yield

    def get_cell_path(self, plan: CellPlan) -> Path:
        """Return a cell's directory. It is a run directory unless the cell is a control."""
        return self.path / "cells" / plan.cell.name

    def get_pending_reason(self, plan: CellPlan) -> str:
        """Return why a cell must run, or an empty string if it is finished."""
        if (stored_record := self._read_record(plan)) is None:
            return "failed before" if self.read_error(plan) else "new"
        with translate_decode_errors(str(self.get_cell_path(plan) / "cell.json")):
            if change := plan.describe_change(stored_record):
                return f"changed: {change}"
            is_current = stored_record["evaluation"] == plan.record["evaluation"]
        return "" if is_current and self._has_all_episodes(plan) else "to evaluate again"

    def read_trained_files(self, plan: CellPlan) -> Files:
        """Return a cell's stored files, or an empty dict if it must be trained."""
        stored_record = self._read_record(plan)
        if stored_record is None or plan.describe_change(stored_record):
            return {}
        return read_files(self.get_cell_path(plan))

    def save_cell(self, plan: CellPlan, files: Files) -> None:
        """Store a finished cell, and move any earlier version of it to ``replaced``."""
        # A cell that was only evaluated again keeps the values that it was trained with.
        training_record = json.loads(files.pop("cell.json", b"{}"))
        record = {"format": FORMAT} | (training_record or plan.record)
        record["evaluation"] = plan.record["evaluation"]
        cell_path = self.get_cell_path(plan)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=self.path) as temporary_directory:
            temporary_path = Path(temporary_directory, "cell")
            write_files(temporary_path, files)
            write_text(temporary_path / "cell.json", json.dumps(record, indent=2) + "\n")
            if cell_path.exists():
                paths = (
                    self.path / "replaced" / f"{cell_path.name}-{i}" for i in itertools.count(1)
                )
                _move_directory(cell_path, next(path for path in paths if not path.exists()))
            _move_directory(temporary_path, cell_path)
        self.get_error_path(plan).unlink(missing_ok=True)

    def get_error_path(self, plan: CellPlan) -> Path:
        """Return the file that contains a failed cell's error."""
        return self.path / "failed" / f"{plan.cell.name}.txt"

    def read_error(self, plan: CellPlan) -> str:
        """Return the last line of a cell's stored error, or an empty string."""
        path = self.get_error_path(plan)
        return read_text(path).strip().split("\n")[-1] if path.exists() else ""

    def read_metrics(self, plan: CellPlan) -> CellMetrics:
        """Return the measurements of a finished cell."""
        cell_path = self.get_cell_path(plan)
        seconds = read_seconds(cell_path, f"The cell in {cell_path}")
        time_limit = plan.experiment.rules.limit_in(plan.evaluation.worlds)
        results = Results.read_csv(cell_path / "episodes.csv", time_limit)
        rows = [] if plan.cell.control else Run(cell_path).read_metrics()
        return CellMetrics(results, seconds, int(sum(row.get("collisions", 0) for row in rows)))

    def _has_all_episodes(self, plan: CellPlan) -> bool:
        path = self.get_cell_path(plan) / "episodes.csv"
        try:
            episode_count = len(Results.read_csv(path).episodes)
        except InputError:
            return False
        expected_count = len(plan.evaluation.worlds) * plan.study.runs
        # A file that is truncated inside its last number still parses.
        return episode_count == expected_count and path.read_bytes().endswith(b"\n")

    def _read_record(self, plan: CellPlan) -> dict[str, Any] | None:
        path = self.get_cell_path(plan) / "cell.json"
        return read_json(path, FORMAT, _RECORD_SCHEMA) if path.exists() else None


def _move_directory(source: Path, target: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    source.rename(target)
