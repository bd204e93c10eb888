"""Gazebo ``.world`` files (SDF) of upright cylinders and boxes."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import numpy as np
from lxml import etree
lazy from scipy.spatial.transform import Rotation

from apple.runtime.checks import FloatArray, InputError, check_array
from apple.worlds import barn
from apple.worlds.cell_grid import LabeledGrid
from apple.worlds.roadmap import Roadmap
from apple.worlds.world import MAX_OBSTACLES, RobotSize, World, compute_bounding_box

MAX_BYTES = 150_000_000
MAX_MARKUP_COUNT = 5_000_000
"""The limit on tags and attributes, which determine the parsed tree's memory use."""
_IGNORED_MODELS = ("sun", "ground_plane")
_MIN_UPRIGHT_COSINE = math.cos(0.02)
_MAX_SHAPE_SIZE = 1e4
"""The limit on each dimension of a shape, in metres."""
_SEARCH_DISTANCE = 20.0
"""The reference path is searched within this many metres of BARN's start, along each axis."""


class _Pose(NamedTuple):
    position: tuple[float, ...] = (0.0, 0.0, 0.0)
    axes: FloatArray | None = None
    """Columns of its x, y and z axes in the world frame; ``None`` for the identity."""


def read_world(path: str | Path, size: RobotSize | None = None) -> World:
    """Read one world, with BARN's start and goal.

    The reference path of ``world_N.world`` is ``path_files/path_N.npy`` beside it. Without that
    directory, one is planned for a robot of ``size``.
    """
    path = Path(path)
    world = read_obstacles(path)
    try:
        return attrs.evolve(world, path=_load_reference_path(path, world, size or RobotSize()))
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None


def read_obstacles(path: Path) -> World:
    """Read a world's shapes, without a reference path."""
    try:
        shape_rows = list(_iterate_world_shapes(_parse_world_element(path)))
        circles, boxes = (
            np.array([row for row in shape_rows if len(row) == width]).reshape(-1, width)
            for width in (5, 7)
        )
        heights = np.vstack([circles[:, 3:], boxes[:, 5:]])
        # BARN is a 2D benchmark: its cylinders are visible at every lidar height.
        is_planar = not len(boxes) and (circles[:, 2:] == (barn.CELL_SIZE / 2, -0.5, 0.5)).all()
        return World(
            name=get_world_name(path),
            circles=circles[:, :3],
            boxes=boxes[:, :5],
            heights=heights[:0] if is_planar else heights,
        )
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except etree.XMLSyntaxError as error:
        raise InputError(
            f"{path} is damaged or not XML ({error.msg}). Only Gazebo worlds are supported: "
            "for a Stage world, specify its map's YAML file."
        ) from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def get_world_name(path: Path) -> str:
    """Return the index of a BARN file, or else the file's stem."""
    return re.sub(r"^world_(\d+)$", r"\1", path.stem)


def get_path_file(path: Path) -> Path:
    """Return the ``.npy`` file that contains the reference path of a BARN world file."""
    return path.parent / "path_files" / f"path_{get_world_name(path)}.npy"


def _load_reference_path(path: Path, world: World, size: RobotSize) -> FloatArray:
    path_file = get_path_file(path)
    if path_file.parent.is_dir() and world.name.isdigit():
        try:
            cells = check_array("path cells", np.load(path_file, mmap_mode="r"), (None, 2))
            return barn.convert_path_cells(cells.astype(int))
        except ValueError, EOFError:
            raise InputError(
                f"{path}: its reference path {path_file} is damaged. Download it again."
            ) from None
    if not len(world.heights):
        path_cells = barn.find_path_cells(barn.rasterize_circles(world.circles))
        return world.path if path_cells is None else barn.convert_path_cells(path_cells)
    shapes = world.shapes(size.height)
    start = world.start[:2]
    bounds = compute_bounding_box(*shapes, world.route).clip(
        start - _SEARCH_DISTANCE, start + _SEARCH_DISTANCE
    )
    corners = Roadmap(
        LabeledGrid.from_shapes(*shapes, bounds), size, full_resolution=True
    ).find_path(start, world.goal)
    return world.path if corners is None else corners


def _parse_world_element(path: Path) -> Any:
    """Return the ``<world>`` element."""
    with path.open("rb") as file:
        data = file.read(min(path.stat().st_size, MAX_BYTES) + 1)
    if len(data) > MAX_BYTES or (
        len(data) > MAX_MARKUP_COUNT
        and data.count(b"<") + data.count(b"=") + data.count(b"&") > MAX_MARKUP_COUNT
    ):
        raise InputError(
            f"the file exceeds the limit of {MAX_BYTES // 10**6} MB or {MAX_MARKUP_COUNT:,} "
            "tags and attributes. Remove its <state> and <visual> elements, or use a map."
        )
    parser = etree.XMLParser(resolve_entities=False, remove_blank_text=True, remove_comments=True)
    root = etree.fromstring(data, parser)
    doctype = root.getroottree().docinfo.internalDTD
    if doctype is not None and any(True for _ in doctype.iterentities()):
        raise InputError("the file declares XML entities, which are unsupported. Expand them.")
    world = root.find("world")
    if world is None:
        raise InputError("the file has no <world> element. Specify a Gazebo world file.")
    return world


def _iterate_world_shapes(world: Any) -> Iterator[tuple[float, ...]]:
    """Yield a row of ``World.circles`` or ``World.boxes`` per shape, with its z range."""
    for element in world.xpath(".//include | actor | population | state/insertions/model"):
        model_name = element.findtext("uri") or element.get("name") or ""
        if model_name.strip().rstrip("/").split("/")[-1] not in _IGNORED_MODELS:
            raise InputError(
                f"<{element.tag}> {model_name!r} is unsupported. "
                "Replace it with cylinders and boxes."
            )
    if world.xpath("count(.//collision/geometry[not(plane)])") > MAX_OBSTACLES:
        raise InputError(
            f"the file exceeds the limit of {MAX_OBSTACLES:,} shapes. Use an occupancy map."
        )
    saved_states = {model.get("name"): model for model in world.iterfind("state/model")}
    for model in world.iterchildren("model"):
        yield from _iterate_model_shapes(model, _Pose(), saved_states.get(model.get("name")))


def _iterate_model_shapes(
    model: Any, parent: _Pose, saved_state: Any
) -> Iterator[tuple[float, ...]]:
    """Yield a model's shapes. The world-frame poses in ``saved_state`` take precedence."""
    model_name = model.get("name")
    scale = [1.0, 1.0, 1.0]
    child_states = {}
    if saved_state is not None:
        scale = _parse_numbers(saved_state.findtext("scale", "1 1 1"), 3, model_name)
        child_states = {
            (child.tag, child.get("name")): child
            for child in saved_state.iterchildren("link", "model")
        }
    model_pose = _resolve_pose(parent, model, saved_state, model_name)
    for child in model.iterchildren("link", "model"):
        state = child_states.get((child.tag, child.get("name")))
        if child.tag == "model":
            yield from _iterate_model_shapes(child, model_pose, state)
            continue
        link_pose = _resolve_pose(model_pose, child, state, model_name)
        for collision in child.iterchildren("collision"):
            pose = _compose_pose(link_pose, collision.find("pose"), model_name)
            if row := _parse_shape(collision.find("geometry/*"), pose, scale, model_name):
                yield row


def _parse_shape(
    shape: Any, pose: _Pose, scale: list[float], model_name: str
) -> tuple[float, ...] | None:
    """Return a shape's row, or ``None`` for the ground."""
    shape_type = "empty" if shape is None else shape.tag
    (x, y, z), axes = pose
    vertical_components = (0.0, 0.0, 1.0) if axes is None else tuple(abs(axes[2]).tolist())
    vertical_axis = vertical_components.index(max(vertical_components))
    if shape_type == "empty":
        return None
    if shape_type == "plane":
        normal = _parse_numbers(shape.findtext("normal", "0 0 1"), 3, model_name)
        if normal[:2] == [0, 0] and vertical_components[2] >= _MIN_UPRIGHT_COSINE:
            return None
        shape_type = "non-horizontal plane"
    elif shape_type == "cylinder" and scale[0] != scale[1]:
        shape_type = "non-uniformly scaled cylinder"
    elif (
        shape_type in ("box", "cylinder")
        and vertical_components[vertical_axis if shape_type == "box" else 2] < _MIN_UPRIGHT_COSINE
    ):
        shape_type = f"tilted {shape_type}"
    if shape_type == "cylinder":
        radius = _parse_numbers(shape.findtext("radius", ""), 1, model_name)[0]
        size = [
            2 * radius,
            2 * radius,
            _parse_numbers(shape.findtext("length", "1"), 1, model_name)[0],
        ]
    elif shape_type == "box":
        size = _parse_numbers(shape.findtext("size", ""), 3, model_name)
    else:
        raise InputError(
            f"model {model_name!r} is a {shape_type}; "
            "only upright cylinders and boxes can be simulated."
        )
    size = [side * factor for side, factor in zip(size, scale, strict=True)]
    if min(size) <= 0 or max(size) > _MAX_SHAPE_SIZE or max(abs(x), abs(y)) > 1e8:
        raise InputError(
            f"model {model_name!r} needs a size above 0 and up to {_MAX_SHAPE_SIZE:,.0f} m."
        )
    heights = z - size[vertical_axis] / 2, z + size[vertical_axis] / 2
    if shape_type == "cylinder":
        return x, y, size[0] / 2, *heights
    length_axis, width_axis = (axis for axis in range(3) if axis != vertical_axis)
    heading = 0.0 if axes is None else math.atan2(axes[1, length_axis], axes[0, length_axis])
    return x, y, heading, size[length_axis], size[width_axis], *heights


def _resolve_pose(parent: _Pose, element: Any, saved_state: Any, model_name: str) -> _Pose:
    """Return the world pose of ``element``: from ``saved_state`` if it has one."""
    pose = None if saved_state is None else saved_state.find("pose")
    if pose is None:
        return _compose_pose(parent, element.find("pose"), model_name)
    return _compose_pose(_Pose(), pose, model_name)


def _compose_pose(parent: _Pose, pose: Any, model_name: str) -> _Pose:
    """Transform a ``<pose>`` element from the frame of ``parent`` to the world frame."""
    if pose is not None and (pose.get("relative_to") or pose.get("frame")):
        raise InputError(
            f"model {model_name!r} has a pose in a named frame. Specify it relative to its parent."
        )
    if pose is None or not (pose.text or "").strip():
        return parent
    is_quaternion = pose.get("rotation_format") == "quat_xyzw"
    values = _parse_numbers(pose.text, 6 + is_quaternion, model_name)
    offset = values[:3]
    angles = values[3:]
    axes = parent.axes
    if axes is not None:
        offset = (axes @ offset).tolist()
    if any(angles):
        is_degrees = pose.get("degrees") in ("true", "1")
        rotation = (
            Rotation.from_quat(angles)
            if is_quaternion
            else Rotation.from_euler("xyz", angles, is_degrees)
        )
        axes = rotation.as_matrix() if axes is None else axes @ rotation.as_matrix()
    x, y, z = parent.position
    return _Pose((x + offset[0], y + offset[1], z + offset[2]), axes)


def _parse_numbers(text: str, expected_count: int, model_name: str) -> list[float]:
    try:
        values = list(map(float, text.split(maxsplit=expected_count)))
    except ValueError:
        values = []
    if len(values) != expected_count or not all(map(math.isfinite, values)):
        raise InputError(
            f"model {model_name!r} has {text.strip()[:60]!r}; expected {expected_count} number(s)."
        )
    return values
