"""Run directories."""

import contextlib
import importlib.metadata
import json
import platform
from pathlib import Path
from typing import Any

from apple import __version__
from apple.configs.loader import Config
from apple.files import (
    check_schema,
    lock_directory,
    read_csv,
    read_json,
    read_text,
    translate_decode_errors,
    write_csv,
    write_text,
)
from apple.runtime.checks import InputError

FORMAT = 1
_LOCK_CONFLICT_MESSAGE = "Another process is training"
_LIBRARIES = ("numpy", "numba", "torch", "gymnasium", "gin-config")
_SCHEMA = {
    "format": float,
    "versions?": {"*": str},
    "origin?": str,
    "method?": str,
    "seed?": int,
    "worlds?": str | None,
    "controller?": str | None,
    "robot?": dict,
    "period?": float,
    "parameters?": [str],
    "space?": {"bounds": dict, "integers": [str]},
    "encoder?": dict,
    "budget?": int,
    "signals?": int,
    "finished?": bool,
    "user_details?": dict,
}
"""``run.json``. A caller's own details are nested, so that any other key is an error."""


def _nest_user_details(details: dict[str, Any]) -> dict[str, Any]:
    """Move each entry that does not match the schema under ``user_details``."""
    stored = {"format": details.get("format", FORMAT)}
    for key, value in details.items():
        with contextlib.suppress(InputError):
            stored = check_schema("run.json", stored | {key: value}, _SCHEMA)
    user_details = {key: value for key, value in details.items() if key not in stored}
    return _merge_stored(stored, {"user_details": user_details})


def _merge_stored(stored: dict[str, Any], updates: dict[str, Any]) -> dict[str, Any]:
    user_details = stored.get("user_details", {}) | updates.get("user_details", {})
    merged = stored | updates | {"user_details": user_details}
    return {key: value for key, value in merged.items() if key != "user_details" or value}


def _read_stored(directory: Path) -> dict[str, Any]:
    path = directory / "run.json"
    stored = read_json(path, FORMAT)
    if "finished" not in stored:  # Release 0.1.0 stored a caller's details at the top level.
        return _nest_user_details(stored)
    with translate_decode_errors(str(path)):
        return check_schema(path.name, stored, _SCHEMA)


def _read_details(directory: Path) -> dict[str, Any]:
    stored = _read_stored(directory)
    return stored.pop("user_details", {}) | stored


def _format_stored(stored: dict[str, Any]) -> str:
    return json.dumps(stored, indent=2) + "\n"


class Run:
    """An existing run directory: its configuration, versions, metrics, policy and checkpoint."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        if not (self.folder / "run.json").is_file():
            raise InputError(
                f"There is no run in {folder}. Give a directory made by `apple train`."
            )
        self.details = _read_details(self.folder)
        """The entries of ``run.json``."""

    @classmethod
    def create(cls, folder: str | Path, config: str = "", **details: Any) -> Run:
        """Create a run in a missing or empty directory. ``details`` go into ``run.json``."""
        folder = Path(folder).expanduser()
        cls.check_free(folder)
        versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
        versions |= {"apple-nav": __version__, "python": platform.python_version()}
        text = _format_stored(_nest_user_details({**details, "versions": versions}))
        with lock_directory(folder, _LOCK_CONFLICT_MESSAGE):
            cls.check_free(folder)
            if config:
                write_text(folder / "config.gin", config)
            write_text(folder / "run.json", text)
        return cls(folder)

    @staticmethod
    def check_free(folder: Path) -> None:
        """Raise unless ``folder`` is a missing or empty directory."""
        if (folder / "run.json").exists():
            raise InputError(
                f"{folder} already holds a run. Add --resume to continue, or choose another --out."
            )
        if folder.is_file() or any(folder.glob("[!.]*")):
            raise InputError(f"{folder} is not an empty directory. Choose another --out.")

    @property
    def config(self) -> str:
        """The full gin configuration; empty for a run made from plain Python."""
        path = self.folder / "config.gin"
        return read_text(path) if path.exists() else ""

    @property
    def finished(self) -> bool | None:
        """Whether training reached its budget with a result; ``None`` if that is not recorded."""
        return _read_details(self.folder).get("finished")

    def get_worlds_path(self) -> Path | None:
        """Return the config's ``Experiment.worlds``, or ``None`` if it names no path."""
        path = Config(self.config).literals().get("Experiment.worlds")
        return Path(path) if isinstance(path, str) else None

    def update_details(self, **details: Any) -> None:
        """Reread ``run.json``, and replace the given entries. Call it within :meth:`training`."""
        if details:
            stored = _merge_stored(_read_stored(self.folder), _nest_user_details(details))
            write_text(self.folder / "run.json", _format_stored(stored))
        self.details = _read_details(self.folder)

    def training(self) -> contextlib.AbstractContextManager[None]:
        """Lock the run against other processes, and delete the files of interrupted writes."""
        return lock_directory(self.folder, _LOCK_CONFLICT_MESSAGE)

    def write_metrics(self, rows: list[dict[str, Any]]) -> None:
        """Replace ``metrics.csv``."""
        header = list(dict.fromkeys(name for row in rows for name in row)) or ["signals"]
        write_csv(
            self.folder / "metrics.csv",
            header,
            ([row.get(name, "") for name in header] for row in rows),
        )

    def read_metrics(self) -> list[dict[str, float]]:
        """Return the rows of ``metrics.csv``, without their empty cells."""
        path = self.folder / "metrics.csv"
        with translate_decode_errors(str(path)):
            rows = read_csv(path, ["signals"]) if path.exists() else []
            return [
                {"signals": float(row["signals"])}
                | {name: float(x) for name, x in row.items() if x}
                for row in rows
            ]
