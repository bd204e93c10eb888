"""Expanding a config's includes and ``Robot.files``, so that its text needs no files."""

from collections.abc import Container
from pathlib import Path
from typing import Any

from gin import config_parser

from apple.configs.syntax import format_bindings, get_binding_key, parse_statements
from apple.files import read_text
from apple.runtime.checks import InputError, format_suggestion
lazy from apple.robots.ros1.reader import parse_robot_files
lazy from apple.robots.serialization import get_robot_bindings

MAX_CHARACTERS = 200_000
MAX_INCLUDES = 100
"""The limits of a config, including its includes."""
PRESET_DIRECTORY = Path(__file__).parent
BINDINGS_SOURCE = "the bindings"
_IMPLIED_BINDINGS = {
    "ParameterSpace.bounds": {"Experiment.fit_presets": False},
    "MoveBase.planner_frequency": {"Experiment.keep_planner_frequency": True},
}
"""What a user's own binding implies, so that no automatic adjustment replaces its value."""
_OPERATIVE_MARKER = "# Parameters for Experiment:"
"""Identifies a run's ``config.gin``, which lists defaults and preset values as bindings too."""


def presets() -> list[str]:
    """Return the names of the configs that ship with the package."""
    return sorted(path.stem for path in PRESET_DIRECTORY.glob("*.gin") if path.stem != "base")


class ConfigExpander:
    """Expands one config, and enforces the size limits across all the files that it reads.

    Each method returns the expanded text, and the source location of each key that it binds itself.
    """

    def __init__(self) -> None:
        self._sizes: list[int] = []

    def expand_file(self, path: Path, parents: tuple[Path, ...] = ()) -> tuple[str, dict[str, str]]:
        """Expand a file, which ``parents`` include."""
        if path.resolve() in parents:
            raise InputError(f"{path} includes itself. Remove that include.")
        text = read_text(path, MAX_CHARACTERS)
        self._add_size(path, len(text))
        is_user_text = path.resolve().parent != PRESET_DIRECTORY.resolve()
        return self.expand_text(
            text,
            str(path),
            directory=path.parent,
            parents=(*parents, path.resolve()),
            is_user_text=is_user_text and _OPERATIVE_MARKER not in text,
        )

    def expand_text(
        self,
        text: str,
        source_name: str,
        *,
        directory: Path = Path(),
        parents: tuple[Path, ...] = (),
        user_keys: Container[str] = (),
        is_user_text: bool = False,
    ) -> tuple[str, dict[str, str]]:
        """Expand gin text. Derived values never replace ``user_keys`` or its earlier keys."""
        lines: list[str] = []
        locations: dict[str, str] = {}
        for statement in parse_statements(text, source_name):
            if isinstance(statement, config_parser.IncludeStatement):
                path = _find_include(statement.filename, directory, source_name)
                lines.append(self.expand_file(path, parents)[0])
            elif isinstance(statement, config_parser.ImportStatement):
                lines.append(statement.format())
            elif isinstance(statement, config_parser.BindingStatement):
                key = get_binding_key(statement)
                name = key.split("/")[-1]
                if name == "Robot.files":
                    derived = self._read_robot(key, statement.value, directory)
                else:
                    derived = _IMPLIED_BINDINGS.get(name, {}) if is_user_text else {}
                    lines.append(format_bindings({key: statement.value}))
                    location = f"{source_name}, line {statement.location.line_num}"
                    locations[key] = "" if source_name == BINDINGS_SOURCE else location
                for derived_name, value in derived.items():
                    derived_key = key.removesuffix(name) + derived_name
                    if derived_key not in user_keys and derived_key not in locations:
                        lines.append(format_bindings({derived_key: value}))
        return "\n".join(lines), locations

    def _add_size(self, path: Path | str, size: int) -> None:
        self._sizes.append(size)
        if len(self._sizes) > MAX_INCLUDES or sum(self._sizes) > MAX_CHARACTERS:
            raise InputError(
                f"With {path}, the config is over {MAX_INCLUDES} files or {MAX_CHARACTERS:,} "
                "characters, the limits. Name each file once."
            )

    def _read_robot(self, key: str, value: Any, directory: Path) -> dict[str, Any]:
        paths = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(path, str) and path for path in paths):
            raise InputError(f"{key} must be a path in quotes, or a list of them, not {value!r}.")
        for path in paths:
            self._add_size(path, 0)
        robot = parse_robot_files([directory / Path(path).expanduser() for path in paths])
        return get_robot_bindings(robot)


def _find_include(name: str, directory: Path, source_name: str) -> Path:
    for parent in (directory, Path(), PRESET_DIRECTORY.parents[1], PRESET_DIRECTORY):
        if (parent / name).is_file():
            return parent / name
    known = [f"apple/configs/{preset}.gin" for preset in presets()]
    raise InputError(
        f"{source_name} includes {name!r}, which is missing. {format_suggestion(name, known)}"
    )
