"""Checkpoints that stay consistent if the process is killed.

One file, replaced atomically, holds the learner and lists the chunk files of its replay buffer.
Each chunk is written once, so a checkpoint does not write earlier states again.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np

from apple.files import check_schema, read_arrays, translate_decode_errors, write_arrays
from apple.methods.replay_buffer import ReplayBuffer
lazy from apple.methods.learner import Learner

FORMAT = 1
_VALUES_KEY = "buffer:values"
_OUTCOMES_KEY = "buffer:outcomes"
"""Values and outcomes may change after a decision is added, so they are not in the chunks."""
_CHUNK_SCHEMA = {"states": np.ndarray, "unit": np.ndarray}
_NOTES_SCHEMA = {"signals": int, "chunks": [(int, int)], "rows": [{"*": float | None}]}


def _parse_notes(metadata: dict[str, str]) -> dict[str, Any]:
    return check_schema("notes", json.loads(metadata["notes"]), _NOTES_SCHEMA)


class Checkpoint:
    """The latest state of a training run, in ``directory``."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.file = directory / "learner.safetensors"
        self._chunk_ranges: list[list[int]] = []

    def save(self, learner: Learner, rows: list[dict[str, Any]]) -> None:
        """Store the learner and the rows of metrics so far."""
        arrays = dict(learner.snapshot())
        buffer = learner.buffer
        if buffer is not None:
            self._save_new_decisions(buffer)
            arrays[_VALUES_KEY] = buffer.values[: buffer.count]
            arrays[_OUTCOMES_KEY] = buffer.outcomes[: buffer.count]
        notes = {"signals": learner.signals, "chunks": self._chunk_ranges, "rows": rows}
        write_arrays(self.file, arrays, FORMAT, notes=json.dumps(notes))
        chunk_paths = {self._get_chunk_path(*chunk_range) for chunk_range in self._chunk_ranges}
        for stale_path in set(self.directory.glob("steps-*")) - chunk_paths:
            stale_path.unlink()

    def read(self) -> tuple[dict[str, np.ndarray], dict[str, str]]:
        """Return the learner's arrays and the file's metadata."""
        return read_arrays(self.file, FORMAT)

    def read_signal_count(self) -> int | None:
        """Return the signal count at the checkpoint, or ``None`` if there is no checkpoint."""
        if not self.file.exists():
            return None
        metadata = self.read()[1]
        with translate_decode_errors(f"The checkpoint in {self.directory}"):
            return int(_parse_notes(metadata)["signals"])

    def load(self, learner: Learner) -> list[dict[str, Any]]:
        """Restore the learner, if there is a checkpoint, and return the rows of metrics."""
        if not self.file.exists():
            return []
        arrays, metadata = self.read()
        with translate_decode_errors(f"The checkpoint in {self.directory}"):
            notes = _parse_notes(metadata)
            learner.signals = notes["signals"]
            self._chunk_ranges = notes["chunks"]
            learner.restore(arrays)
            known_keys = list(learner.snapshot())
            if learner.buffer is not None:
                self._restore_buffer(learner.buffer, arrays)
                known_keys += [_VALUES_KEY, _OUTCOMES_KEY]
            check_schema(self.file.name, arrays, {f"{key}?": np.ndarray for key in known_keys})
            return notes["rows"]

    def _restore_buffer(self, buffer: ReplayBuffer, arrays: dict[str, np.ndarray]) -> None:
        for start_index, end_index in self._chunk_ranges:
            path = self._get_chunk_path(start_index, end_index)
            chunk = check_schema(path.name, read_arrays(path, FORMAT)[0], _CHUNK_SCHEMA)
            rows = (start_index + np.arange(len(chunk["unit"]))) % buffer.capacity
            buffer.states[rows] = chunk["states"]
            buffer.normalized_actions[rows] = chunk["unit"]
            buffer.count = end_index
        buffer.values[: buffer.count] = arrays[_VALUES_KEY]
        buffer.outcomes[: buffer.count] = arrays[_OUTCOMES_KEY]

    def _save_new_decisions(self, buffer: ReplayBuffer) -> None:
        start_index = max(
            self._chunk_ranges[-1][1] if self._chunk_ranges else 0, buffer.oldest_index
        )
        if start_index < buffer.count:
            rows = np.arange(start_index, buffer.count) % buffer.capacity
            chunk: dict[str, np.ndarray] = {
                "states": buffer.states[rows],
                "unit": buffer.normalized_actions[rows],
            }
            write_arrays(self._get_chunk_path(start_index, buffer.count), chunk, FORMAT)
            self._chunk_ranges = [
                *(
                    chunk_range
                    for chunk_range in self._chunk_ranges
                    if chunk_range[1] > buffer.oldest_index
                ),
                [start_index, buffer.count],
            ]

    def _get_chunk_path(self, start_index: int, end_index: int) -> Path:
        return self.directory / f"steps-{start_index}-{end_index}.safetensors"
