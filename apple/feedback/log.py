"""The rating log: a session's decisions, presses and manual driving, in one SQLite database."""

import contextlib
import json
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from apple.feedback.levels import check_levels
from apple.files import check_format, check_schema, translate_decode_errors, write_atomically
from apple.parameters import ParameterSpace
from apple.runtime.checks import FloatArray, InputError, check_array, check_choice, check_number
from apple.runtime.encoder import Readings

FORMAT = 1
FILE_NAME = "log.sqlite"
STORED_PLAN_METERS = 3.0
"""The length of the stored plan in metres, which bounds an offline encoder's ``lookahead``."""

_SCHEMA = f"""
PRAGMA user_version = {FORMAT};
CREATE TABLE session (settings TEXT NOT NULL);
CREATE TABLE decisions (
    number INTEGER PRIMARY KEY, time REAL NOT NULL, world TEXT NOT NULL, joined INTEGER NOT NULL,
    parameters TEXT NOT NULL, expected REAL NOT NULL,
    watched_until REAL, speed REAL, outcome INTEGER NOT NULL DEFAULT 0, seconds REAL
);
CREATE TABLE readings (decision INTEGER PRIMARY KEY, arrays BLOB NOT NULL);
CREATE TABLE presses (
    id INTEGER PRIMARY KEY, decision INTEGER NOT NULL, time REAL NOT NULL, value REAL NOT NULL,
    name TEXT NOT NULL, source TEXT NOT NULL, undone INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX presses_by_decision ON presses (decision);
CREATE TABLE driving (
    id INTEGER PRIMARY KEY, turn INTEGER NOT NULL, time REAL NOT NULL, arrays BLOB NOT NULL
);
"""
_SETTINGS_SCHEMA = {
    "parameters": [(str, float, float)],
    "period": float,
    "levels": float | None,
    "silence": str,
}
"""The JSON object in ``session.settings``."""
_READINGS_SCHEMA = dict.fromkeys(("ranges", "angles", "plan", "velocity", "previous"), np.ndarray)
"""The safetensors blob in ``readings.arrays``."""
_COMPUTED_OBJECTS_QUERY = """SELECT name FROM sqlite_master WHERE NOT rootpage
    UNION ALL SELECT c.name
    FROM sqlite_master t, pragma_table_xinfo(t.name) c WHERE t.rootpage AND c.hidden"""
"""Selects views, triggers and generated columns, which can exhaust memory when read."""
_LAST_PRESS_QUERY = """(SELECT value FROM presses WHERE NOT undone AND decision {} number
    ORDER BY decision DESC, id DESC LIMIT 1)"""
SILENCE_EXPRESSIONS = {"good": "1.0", "nothing": "NULL", "same": _LAST_PRESS_QUERY.format("<")}
"""Per ``silence`` setting, the SQL expression that rates a watched period without a press."""


class Decision(NamedTuple):
    """A logged choice of parameters."""

    readings: Readings
    """The sensor readings at the decision, as a batch of one robot."""
    previous: dict[str, float]
    """The parameter values that were active before the decision."""
    parameters: dict[str, float]
    joined: bool
    """Whether the decision directly follows the previous one, without a pause."""
    outcome: int
    """The episode's ``Outcome`` at the end of the period."""


class RatingLog:
    """An existing rating log. Instances are thread-safe.

    Every write is a transaction that survives process termination. Presses and undos are also
    flushed to disk, with all earlier writes, so they survive a power failure.

    Args:
        path: The database file, or the run directory that contains it.
        write: Whether to open the log for writing.
    """

    def __init__(self, path: str | Path, write: bool = False) -> None:
        path = Path(path).expanduser()
        self.path = path / FILE_NAME if path.is_dir() else path
        if not self.path.is_file():
            raise InputError(
                f"There is no log at {path}. Specify a directory made by `apple teach`."
            )
        self._lock = threading.Lock()
        self._is_writable = write
        self._connection = sqlite3.connect(self.path, check_same_thread=False)
        self._connection.row_factory = sqlite3.Row
        check_format(self.path, self.rows("PRAGMA user_version")[0][0], FORMAT)
        if computed_objects := self.rows(_COMPUTED_OBJECTS_QUERY):
            raise InputError(
                f"{self.path} contains {computed_objects[0][0]!r}, a view, trigger or generated "
                "column. Drop it, or specify a log made by `apple teach`."
            )
        with translate_decode_errors(str(self.path)):
            settings = json.loads(self.rows("SELECT settings FROM session")[0][0])
            check_schema("settings", settings, _SETTINGS_SCHEMA)
            bounds = {name: (low, high) for name, low, high in settings["parameters"]}
            self.bounds = ParameterSpace(bounds, ()).bounds
            self.names = list(self.bounds)
            self.period = check_number("period", settings["period"], 0.01)
            self.levels = check_levels("levels", settings["levels"])
            self.silence = check_choice("silence", settings["silence"], SILENCE_EXPRESSIONS)
        if write:
            with self._open_transaction() as database:
                database.execute("PRAGMA journal_mode = WAL")

    @classmethod
    def create(
        cls,
        folder: Path,
        space: ParameterSpace,
        period: float,
        levels: int | None = 2,
        silence: str | None = None,
    ) -> RatingLog:
        """Create an empty log in the directory ``folder``, and open it for writing.

        ``silence`` defaults to ``"good"`` with two levels, as in the talk, to ``"nothing"`` with
        more, and to ``"same"`` with a slider.
        """
        silence = silence or {2: "good", None: "same"}.get(levels, "nothing")
        if (folder / FILE_NAME).exists():
            raise InputError(f"{folder} already contains a log. Choose another directory.")
        bounds = [(name, *interval) for name, interval in space.bounds.items()]
        settings = {"parameters": bounds, "period": period, "levels": levels, "silence": silence}
        with contextlib.closing(sqlite3.connect(":memory:")) as database:
            database.executescript(_SCHEMA)
            with database:
                database.execute("INSERT INTO session VALUES (?)", [json.dumps(settings)])
            with (
                write_atomically(folder / FILE_NAME) as temporary_path,
                _translate_write_errors(folder),
            ):
                database.execute("VACUUM INTO ?", [str(temporary_path)])
        return cls(folder, write=True)

    def __len__(self) -> int:
        return self.rows("SELECT COALESCE(MAX(number) + 1, 0) FROM decisions")[0][0]

    def add_decision(
        self,
        readings: Readings,
        previous: FloatArray,
        parameters: FloatArray,
        *,
        joined: bool = True,
        world: str = "",
        expected: float = 0.5,
    ) -> None:
        """Begin a period. ``previous`` and ``parameters`` have shape ``(parameters,)``."""
        decision_index = len(self)
        with self._open_transaction() as database:
            database.execute(
                "INSERT INTO decisions (number, time, world, joined, parameters, expected) "
                "VALUES (?, ?, ?, ?, ?, ?)",
                (
                    decision_index,
                    time.time(),
                    world,
                    joined,
                    json.dumps(parameters.tolist()),
                    expected,
                ),
            )
            database.execute(
                "INSERT INTO readings VALUES (?, ?)",
                (decision_index, _serialize_readings(readings, previous)),
            )

    def end_decision(
        self, watched: bool, speed: float = 0.0, outcome: int = 0, seconds: float = 0.0
    ) -> None:
        """End the latest period, at an episode time of ``seconds``."""
        with self._open_transaction() as database:
            database.execute(
                "UPDATE decisions SET watched_until = ?, speed = ?, outcome = ?, seconds = ? "
                "WHERE number = (SELECT MAX(number) FROM decisions)",
                (time.time() if watched else None, speed, outcome, seconds),
            )

    def unwatch(self, since: float) -> None:
        """Mark the periods that ended after the Unix time ``since`` as not watched."""
        with self._open_transaction() as database:
            database.execute(
                "UPDATE decisions SET watched_until = NULL WHERE watched_until > ?", [since]
            )

    def add_press(self, value: float, name: str = "", source: str = "") -> None:
        """Store the rating ``value``, from 0 to 1, in the latest period with the current time."""
        with self._open_transaction(flush=True) as database:
            database.execute(
                "INSERT INTO presses (decision, time, value, name, source) "
                "SELECT MAX(number), ?, ?, ?, ? FROM decisions",
                (time.time(), value, name, source),
            )

    def undo(self) -> float | None:
        """Mark the last active press as undone; return its value, or ``None`` if there is none."""
        with self._open_transaction(flush=True) as database:
            last_press = database.execute(
                "SELECT id, value FROM presses WHERE NOT undone ORDER BY id DESC LIMIT 1"
            ).fetchone()
            if last_press:
                database.execute("UPDATE presses SET undone = 1 WHERE id = ?", [last_press["id"]])
        return last_press and last_press["value"]

    def add_driving(self, arrays: Mapping[str, np.ndarray], first: bool) -> None:
        """Store one sample of manual driving. ``first`` starts a new manual driving segment."""
        with self._open_transaction() as database:
            database.execute(
                "INSERT INTO driving (turn, time, arrays) VALUES "
                "(COALESCE((SELECT turn FROM driving ORDER BY id DESC LIMIT 1), 0) + ?, ?, ?)",
                (first, time.time(), _serialize_arrays(arrays)),
            )

    def ratings(self, first: int = 0, silence: str | None = None) -> FloatArray:
        """Return the rating of each period from index ``first`` on; NaN marks an unrated period.

        The rating is the period's last press. A fully watched period without a press is rated
        according to ``silence``.
        """
        silence_expression = SILENCE_EXPRESSIONS[silence or self.silence]
        rows = self.rows(
            f"SELECT COALESCE({_LAST_PRESS_QUERY.format('=')}, "
            f"CASE WHEN watched_until IS NOT NULL THEN {silence_expression} END) "
            "FROM decisions WHERE number >= ? ORDER BY number",
            first,
        )
        return np.array([row[0] for row in rows], float)

    def decisions(self) -> Iterator[Decision]:
        """Yield every decision, in order."""
        for row in self.rows("SELECT * FROM decisions ORDER BY number"):
            blob_rows = self.rows("SELECT arrays FROM readings WHERE decision = ?", row["number"])
            with translate_decode_errors(str(self.path)):
                readings, previous_values = _deserialize_readings(blob_rows[0][0])
                previous, parameters = (
                    dict(zip(self.names, values, strict=True))
                    for values in (
                        previous_values,
                        check_schema("parameters", json.loads(row["parameters"]), [float]),
                    )
                )
            yield Decision(readings, previous, parameters, bool(row["joined"]), row["outcome"])

    def turns(self) -> Iterator[list[dict[str, np.ndarray]]]:
        """Yield the samples of each manual driving segment."""
        for (turn,) in self.rows("SELECT DISTINCT turn FROM driving ORDER BY turn"):
            rows = self.rows("SELECT arrays FROM driving WHERE turn = ? ORDER BY id", turn)
            with translate_decode_errors(str(self.path)):
                samples = [_deserialize_arrays(row[0]) for row in rows]
            yield samples

    def rows(self, query: str, *values: Any) -> list[sqlite3.Row]:
        """Return the rows of an SQL query."""
        try:
            with self._lock:
                return self._connection.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise InputError(
                f"Cannot read {self.path} ({error}). Specify a log made by `apple teach`."
            ) from None

    def close(self) -> None:
        """Close the database. A writer first merges the write-ahead log, if the disk allows."""
        with self._lock, contextlib.closing(self._connection), contextlib.suppress(sqlite3.Error):
            if self._is_writable:
                self._connection.execute("PRAGMA journal_mode = DELETE")

    @contextlib.contextmanager
    def _open_transaction(self, flush: bool = False) -> Iterator[sqlite3.Connection]:
        with self._lock, _translate_write_errors(self.path), self._connection as database:
            database.execute(f"PRAGMA synchronous = {'FULL' if flush else 'NORMAL'}")
            yield database


@contextlib.contextmanager
def open_logs(paths: Sequence[str | Path]) -> Iterator[list[RatingLog]]:
    """Open several logs for reading. A duplicate path raises, since it would count twice."""
    with contextlib.ExitStack() as stack:
        logs = [stack.enter_context(contextlib.closing(RatingLog(path))) for path in paths]
        if len({log.path.resolve() for log in logs}) < len(logs):
            raise InputError("A log is given twice. Specify each once.")
        yield logs


def _serialize_readings(readings: Readings, previous: FloatArray) -> bytes:
    arrays = {
        "ranges": np.asarray(readings.ranges, np.float32),
        "angles": np.asarray(readings.angles, np.float32),
        "plan": np.asarray(readings.plan, np.float32),
        "velocity": np.asarray(readings.velocity, np.float32),
        "previous": previous,
    }
    return _serialize_arrays(arrays)


def _deserialize_readings(blob: bytes) -> tuple[Readings, FloatArray]:
    arrays = check_schema("readings", _deserialize_arrays(blob), _READINGS_SCHEMA)
    check_array("previous", arrays["previous"], (None,))
    readings = Readings(
        ranges=arrays["ranges"],
        angles=arrays["angles"],
        plan=arrays["plan"],
        velocity=arrays["velocity"],
    )
    return readings, arrays["previous"]


def _deserialize_arrays(blob: bytes) -> dict[str, np.ndarray]:
    return safetensors.numpy.load(check_schema("arrays", blob, bytes))


def _serialize_arrays(arrays: Mapping[str, np.ndarray]) -> bytes:
    return safetensors.numpy.save({key: np.array(x, order="C") for key, x in arrays.items()})


@contextlib.contextmanager
def _translate_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OSError(f"Cannot write to {path} ({error})") from None
