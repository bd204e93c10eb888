"""Serialization, fingerprints and the disk cache of world lists."""

import contextlib
import hashlib
import io
import zipfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from apple.fields import copy_read_only
from apple.files import write_atomically
from apple.worlds.occupancy import OccupancyMap
from apple.worlds.world import World

_ARRAY_FIELDS = ("circles", "start", "goal", "path", "boxes", "heights")
_SCALAR_FIELDS = ("name", "known", "time_scale", "split")


def pack_worlds(worlds: Sequence[World]) -> bytes:
    """Return worlds as the bytes of an ``.npz`` file. Shared objects are stored once."""
    arrays: dict[str, Any] = {
        key: [getattr(world, key) for world in worlds] for key in _SCALAR_FIELDS
    }
    for key in _ARRAY_FIELDS:
        parts, arrays[f"{key}_of"] = _deduplicate(getattr(world, key) for world in worlds)
        arrays |= {key: np.concatenate(parts), f"{key}_ends": np.cumsum(list(map(len, parts)))}
    maps, arrays["map_of"] = _deduplicate(world.map for world in worlds)
    for i, occupancy_map in enumerate(maps):
        if occupancy_map is not None:
            arrays[f"map_{i}"] = np.packbits(occupancy_map.solid, axis=1)
            arrays[f"layout_{i}"] = [
                occupancy_map.solid.shape[1],
                occupancy_map.resolution,
                *occupancy_map.origin,
            ]
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def unpack_worlds(data: bytes) -> list[World]:
    """Deserialize the result of :func:`pack_worlds`."""
    with np.load(io.BytesIO(data)) as arrays:
        columns = {key: arrays[key].tolist() for key in _SCALAR_FIELDS}
        for key in _ARRAY_FIELDS:
            parts = list(map(copy_read_only, np.split(arrays[key], arrays[f"{key}_ends"][:-1])))
            columns[key] = [parts[i] for i in arrays[f"{key}_of"]]
        maps = {}
        for i in set(map_indices := arrays["map_of"].tolist()):
            if f"map_{i}" in arrays:
                width, resolution, *origin = arrays[f"layout_{i}"]
                solid = np.unpackbits(arrays[f"map_{i}"], axis=1, count=int(width)).view(bool)
                maps[i] = OccupancyMap(solid=solid, resolution=resolution, origin=origin)
        columns["map"] = list(map(maps.get, map_indices))
    rows = zip(*columns.values(), strict=True)
    return [World(**dict(zip(columns, row, strict=True))) for row in rows]


def compute_fingerprint(worlds: Sequence[World]) -> str:
    """Return a 16-digit hexadecimal hash of the worlds. Runs and studies store it."""
    digest = hashlib.sha256()
    for world in worlds:
        digest.update(world.name.encode())
        for key in _ARRAY_FIELDS:
            digest.update(getattr(world, key).round(6).tobytes())
        if world.map or world.time_scale != 1:
            digest.update(
                repr((world.map and world.map.digest, world.known, world.time_scale)).encode()
            )
    return digest.hexdigest()[:16]


def load_cached_worlds(
    sources: Sequence[Path], build: Callable[[], list[World]], options: object = None
) -> list[World]:
    """Return ``build()``, cached until ``sources``, ``options`` or this package changes."""
    files = [*sources, *sorted(Path(__file__).parent.glob("*.py"))]
    file_versions = [
        (str(file.resolve()), (stat := file.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        for file in files
    ]
    key = hashlib.sha256(repr((file_versions, options)).encode()).hexdigest()[:24]
    path = Path(platformdirs.user_cache_dir("apple-nav"), "worlds", f"{key}.npz")
    with contextlib.suppress(OSError, ValueError, EOFError, zipfile.BadZipFile):
        return unpack_worlds(path.read_bytes())
    worlds = build()
    # A failed cache write is not an error.
    with contextlib.suppress(OSError), write_atomically(path) as temporary_path:
        temporary_path.write_bytes(pack_worlds(worlds))
    return worlds


def _deduplicate(items: Iterable[Any]) -> tuple[list[Any], list[int]]:
    """Return the objects that are unique by identity, and each item's index in that list."""
    entries_by_id: dict[int, tuple[int, Any]] = {}
    indices = [entries_by_id.setdefault(id(item), (len(entries_by_id), item))[0] for item in items]
    return [item for _, item in entries_by_id.values()], indices
