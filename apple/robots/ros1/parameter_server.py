"""move_base's private parameters, as a launch file would have assembled them from the files."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from apple.robots.ros1.rosparam import Key, Setting, read_settings
from apple.robots.ros1.tuned_file import CONTROLLER_NAMESPACE, COSTMAPS, is_tuned_file
from apple.runtime.checks import InputError, format_suggestion

MAX_FILES = 200
DEFAULT_CONTROLLER = "TrajectoryPlannerROS"
_NODE_KEYS = re.compile(
    rf"(local|global)_costmap|base_(local|global)_planner|{CONTROLLER_NAMESPACE.pattern}|NavfnROS"
    r"|(planner|controller)_(frequency|patience)|oscillation_timeout|recovery_behavior\w+"
    r"|clearing_rotation_allowed|LocalPlannerAdapter"
)
"""Keys directly in move_base's namespace, which therefore identify it."""
_COSTMAP_KEYS = re.compile(
    r"footprint(_padding)?|robot_radius|plugins|rolling_window|static_map|update_frequency"
    r"|global_frame|width|obstacle_range|(\w+/)?(observation_sources|inflation_radius)"
)
_INHERITED_KEYS = ("footprint", "robot_radius", "obstacle_range", "raytrace_range")
"""move_base looks for these in every namespace above its own too."""


class ParameterServer:
    """The parameters in some files, by names such as ``local_costmap/width``.

    Later paths override earlier ones. Within a directory, a tuned file overrides the others, and a
    costmap's own file a common one; any other conflict is an error once it is read.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        self.caveats: list[str] = []
        """What the user must know about how the files were understood."""
        self._settings: dict[str, tuple[tuple[int, ...], list[Setting]]] = {}
        self._read_settings: set[tuple[Path, int, str]] = set()
        self._missing_names: set[str] = set()
        for path_index, path in enumerate(paths):
            for file in _list_yaml_files(path):
                is_tuned = is_tuned_file(file)
                for key, specificity, setting in _assign_namespaces(file, read_settings(file)):
                    self._add_setting("/".join(key), (path_index, is_tuned, specificity), setting)

    def add_caveat(self, caveat: str) -> None:
        """Add a caveat, unless it is there."""
        if caveat not in self.caveats:
            self.caveats.append(caveat)

    def list_children(self, namespace: str = "") -> list[str]:
        """Return the names directly below a namespace."""
        prefix = f"{namespace}/" if namespace else ""
        keys = (key.removeprefix(prefix) for key in self._settings if key.startswith(prefix))
        return list(dict.fromkeys(key.split("/")[0] for key in keys))

    def find_keys(self, namespace: str, name: str) -> list[str]:
        """Return the keys at any depth below a namespace whose last component is ``name``."""
        return [
            x for x in self._settings if x.startswith(f"{namespace}/") and x.endswith(f"/{name}")
        ]

    def find_setting(self, *keys: str) -> tuple[str, Setting] | None:
        """Return the first of these keys that is set, with its setting."""
        present = [key for key in keys if key in self._settings]
        for key in present:
            self._read_settings |= {
                (x.file, x.line, key.split("/")[-1]) for x in self._settings[key][1]
            }
        if not present:
            self._missing_names.add(keys[0].split("/")[-1])
            return None
        first, *others = self._settings[present[0]][1]
        if other := next(
            (x for x in others if _convert_to_float(x.value) != _convert_to_float(first.value)),
            None,
        ):
            raise InputError(
                f"{present[0]} differs between {first.source_location} and "
                f"{other.source_location}. Give only the files that your launch file loads, each "
                "with its own --robot, or a rosparam dump."
            )
        return present[0], first

    def get_number(
        self, *keys: str, default: float, low: float = 0, high: float = math.inf
    ) -> float:
        """Return the first of these numbers that is set, clamped as move_base clamps it."""
        if not (found := self.find_setting(*keys)):
            return default
        key, setting = found
        value = parse_number(key, setting.value, setting)
        if isinstance(setting.value, str):
            self.add_caveat(
                f"{key.split('/')[-1]} in {setting.file.name} is taken as {value:g}, but rosparam "
                f"loads {setting.value!r} as text, which move_base ignores. Write it like 0.001."
            )
        clipped = min(max(value, low), high)
        if clipped != value:
            self.add_caveat(f"{key} is {value:g}, which is out of range and taken as {clipped:g}.")
        return clipped

    def get_flag(self, *keys: str, default: bool) -> bool:
        """Return the first of these flags that is set."""
        return self.get_typed_value(bool, "true or false, without quotes", keys, default)

    def get_text(self, *keys: str, default: str = "") -> str:
        """Return the first of these texts that is set."""
        return self.get_typed_value(str, "text", keys, default)

    def get_plugins(self, key: str) -> list[tuple[str, str]] | None:
        """Return the name and type of each entry in a list of plugins, if it is set."""
        expected = "a list such as [{name: inflation, type: 'costmap_2d::InflationLayer'}]"
        if (entries := self.get_typed_value(list, expected, [key], None)) is None:
            return None
        pairs = [(x.get("name"), x.get("type")) if isinstance(x, dict) else (x,) for x in entries]
        if not all(len(pair) == 2 and all(isinstance(x, str) for x in pair) for pair in pairs):
            source_location = self._settings[key][1][0].source_location
            raise InputError(
                f"{source_location}: each of {key} needs a name and a type. Write {expected}."
            )
        return pairs  # type: ignore[return-value]

    def get_typed_value(
        self, value_type: type, expected: str, keys: Sequence[str], default: Any
    ) -> Any:
        """Return the first of these values that is set, which must have this type."""
        if not (found := self.find_setting(*keys)):
            return default
        key, setting = found
        if not isinstance(setting.value, value_type):
            raise InputError(
                f"{setting.source_location}: {key} must be {expected}, "
                f"not {_format_value(setting)}."
            )
        return setting.value

    def warn_of_unread_settings(self, known_names: Sequence[str]) -> None:
        """Add a caveat for each misspelt or misplaced setting that move_base would not read.

        ``known_names`` is every name that the local planner takes.
        """
        for key, (_, settings) in self._settings.items():
            *namespaces, name = key.split("/")
            setting = settings[0]
            if (setting.file, setting.line, name) in self._read_settings:
                continue
            location = f"{name} in {setting.file.name}"
            if namespaces == [DEFAULT_CONTROLLER] and name not in known_names:
                is_lateral = {"y", "vy"} & {
                    *name.split("_")
                }  # The x variant is no valid suggestion.
                hint = format_suggestion(name, () if is_lateral else known_names, "Remove it.")
                self.add_caveat(
                    f"{location} is no setting of {DEFAULT_CONTROLLER}; move_base ignores it. "
                    f"{hint}"
                )
            elif (
                name in self._missing_names and len(namespaces) < 2 and {*namespaces} <= {*COSTMAPS}
            ):
                self.add_caveat(
                    f"{location} is not where move_base looks for it, so it has no effect."
                )

    def _add_setting(self, key: str, rank: tuple[int, ...], setting: Setting) -> None:
        best_rank, settings = self._settings.get(key, (rank, []))
        if rank >= best_rank:
            self._settings[key] = rank, [*(settings if rank == best_rank else ()), setting]


def parse_number(name: str, value: Any, setting: Setting) -> float:
    """Return a setting's value, or a part of it, as a finite number."""
    number = _convert_to_float(value)
    if not isinstance(number, float) or not math.isfinite(number):
        raise InputError(
            f"{setting.source_location}: {name} must be in numbers such as 0.5, "
            f"not {_format_value(setting)}."
        )
    return number


def _convert_to_float(value: Any) -> Any:
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _format_value(setting: Setting) -> str:
    return f"{setting.value!r:.80}"


def _list_yaml_files(path: Path) -> list[Path]:
    if path.is_file():
        if path.suffix.lower() in (".launch", ".xml"):
            raise InputError(
                f"{path} is not YAML. Give the files that it loads, or their directory."
            )
        return [path]
    if not path.is_dir():
        raise InputError(
            f"There is no robot at {path}. Give a directory of move_base YAML, or a rosparam dump."
        )
    files = sorted(x for x in path.glob("[!.]*") if x.suffix.lower() in (".yaml", ".yml"))
    if len(files) > MAX_FILES:
        raise InputError(f"{path} has over {MAX_FILES} YAML files. Give move_base's own directory.")
    return [file for file in files if not file.is_dir()]


def _assign_namespaces(
    file: Path, settings: dict[Key, Setting]
) -> Iterator[tuple[Key, int, Setting]]:
    """Yield a file's settings under the names that move_base sees, and how specific each is."""
    if any("ros__parameters" in key for key in settings):
        raise InputError(f"{file} is for ROS 2, and only ROS 1's move_base is simulated.")
    if ("angle_increment",) in settings:
        yield from ((("_scan", *key), 1, x) for key, x in settings.items())
    elif (node := _find_node_namespace(file, settings)) is not None:
        for key, setting in settings.items():
            if key[: len(node)] == node:
                yield key[len(node) :], 1, setting
            elif key[-1] in _INHERITED_KEYS and key[:-1] == node[: len(key) - 1]:
                yield key[-1:], len(key) - len(node), setting
    else:
        namespaces = _guess_namespaces(file, settings)
        for namespace in namespaces:
            yield from (((namespace, *key), len(namespaces) == 1, x) for key, x in settings.items())


def _find_node_namespace(file: Path, settings: dict[Key, Setting]) -> Key | None:
    """Return the namespace within a file that is move_base's, if it has one."""
    nodes: dict[Key, bool] = {}
    for key in settings:
        depth = next((i for i, name in enumerate(key) if _NODE_KEYS.fullmatch(name)), None)
        if depth is not None:
            nodes[key[:depth]] = nodes.get(key[:depth], False) or key[depth] in COSTMAPS
    found = [node for node, has_costmaps in nodes.items() if has_costmaps] or list(nodes)
    if len(found) > 1:
        names = ["/" + "/".join(node) for node in found]
        raise InputError(
            f"{file} has move_base parameters under {' and '.join(names[:5])}. Keep one, as in: "
            f"rosparam dump FILE {names[-1]}"
        )
    # A file without namespaces may repeat one of the node's own keys, as planners' files do.
    lacks_namespaces = found == [()] and not any(
        len(k) > 1 and _NODE_KEYS.fullmatch(k[0]) for k in settings
    )
    return None if not found or (lacks_namespaces and ("max_vel_x",) in settings) else found[0]


def _guess_namespaces(file: Path, settings: dict[Key, Setting]) -> Sequence[str]:
    """Return where a launch file would load a file without namespaces, going by its name."""
    name = file.stem.lower()
    if ("max_vel_x",) in settings:
        others = {"dwa": "DWAPlannerROS", "teb": "TebLocalPlannerROS"}
        return [
            next(
                (planner for keyword, planner in others.items() if keyword in name),
                DEFAULT_CONTROLLER,
            )
        ]
    if not any(_COSTMAP_KEYS.fullmatch("/".join(key)) for key in settings):
        return []
    named_costmaps = [costmap for costmap in COSTMAPS if costmap.split("_")[0] in name]
    return named_costmaps or COSTMAPS
