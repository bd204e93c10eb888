"""Loading worlds from a path, and BARN's official splits."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from apple.fields import check_instance
from apple.runtime.checks import InputError, check_choice
from apple.worlds.storage import load_cached_worlds
from apple.worlds.world import RobotSize, World
lazy from apple.worlds.barn import generate_worlds
lazy from apple.worlds.gazebo import get_path_file, read_world
lazy from apple.worlds.route_file import read_routes

_TEST_INDICES = (
    *(0, 8, 17, 19, 27, 32, 41, 47, 48, 57, 64, 69, 76, 78, 88, 93, 100, 104, 112, 118, 123, 129),
    *(133, 138, 144, 150, 159, 163, 168, 175, 184, 189, 193, 201, 208, 214, 218, 226, 229, 237),
    *(240, 246, 256, 258, 265, 270, 277, 284, 290, 294),
)
_TRAIN_INDICES = [index for index in range(300) if index not in _TEST_INDICES]
SPLITS: dict[str, Sequence[int] | None] = {
    "train": _TRAIN_INDICES,
    "fit": [index for index in _TRAIN_INDICES if index not in _TRAIN_INDICES[2::5]],
    "validation": _TRAIN_INDICES[2::5],
    "test": _TEST_INDICES,
    "challenge": range(0, 300, 6),
    "all": None,
}


def load_worlds(
    path: str | Path | None = None, split: str = "all", size: RobotSize | None = None
) -> list[World]:
    """Return the worlds of a split.

    Args:
        path: A map's YAML file, a ``.world`` file, a directory of those, or an ancestor of the
            ``BARN`` directory. By default, the 300 generated worlds.
        split: ``train`` (250 worlds or routes), ``test`` (the other 50), ``challenge`` (BARN's
            every sixth, which overlaps ``train``) or ``all``. For choosing settings, BARN's
            ``train`` is also divided into ``fit`` (200) and ``validation`` (50). A single world
            belongs to every split.
        size: The robot that routes must suit, as ``Robot.size`` gives it; by default, a Jackal.
    """
    indices = SPLITS[check_choice("split", split, SPLITS)]
    size = check_instance("size", size or RobotSize(), RobotSize)
    if path is None:
        # The lambda defers importing SciPy until a cache miss.
        worlds = load_cached_worlds([], lambda: generate_worlds())
        return worlds if indices is None else [worlds[index] for index in indices]

    def read_files() -> list[World]:
        with ThreadPoolExecutor(2) as pool:  # Overlaps XML parsing with tree traversal.
            return list(pool.map(lambda file: read_world(file, size), files))

    path = Path(path).expanduser()
    if path.suffix.lower() in (".pgm", ".png"):
        raise InputError(f"{path} is a map image. Specify the YAML file that refers to it.")
    if path.suffix.lower() in (".yaml", ".yml"):
        return _load_route_split(path, split, size)
    files = [path] if path.is_file() else _find_world_files(path, split)
    return load_cached_worlds(
        files + [file for file in map(get_path_file, files) if file.exists()], read_files, size
    )


def _load_route_split(path: Path, split: str, size: RobotSize) -> list[World]:
    routes = read_routes(path, size)
    stored_split = "train" if split in ("fit", "validation") else split
    worlds = [world for world in routes if split == "all" or world.split in (stored_split, "all")]
    if stored_split != split and len(routes) > 1:
        worlds = [world for i, world in enumerate(worlds) if (i % 5 == 2) == (split != "fit")]
    if worlds:
        return worlds
    splits = " or ".join(sorted({world.split for world in routes} | {"all"}))
    raise InputError(f"{path} has no {split} routes. Use --split {splits}.")


def _find_world_files(directory: Path, split: str) -> list[Path]:
    if not directory.is_dir():
        raise InputError(
            f"There are no worlds at {directory}. "
            "Specify a map's YAML file, a .world file or the BARN directory."
        )
    if not any(directory.glob("*.world")):
        barn_directories = [
            match for match in directory.rglob("BARN") if any(match.glob("*.world"))
        ]
        if len(barn_directories) != 1:
            raise InputError(
                f"{directory} contains no .world files and {len(barn_directories)} BARN "
                "directories. Specify a map's YAML file, or the directory of world_0.world."
            )
        directory = barn_directories[0]
    indices = SPLITS[split]
    if indices is None:
        return sorted(directory.glob("[!.]*.world"), key=lambda file: (len(file.name), file.name))
    files = [directory / f"world_{index}.world" for index in indices]
    if missing := [file.name for file in files if not file.is_file()]:
        raise InputError(
            f"{directory} lacks {len(missing)} world(s) of the {split} split, "
            f"such as {missing[0]}. Restore them, or load the existing files with --split all."
        )
    return files
