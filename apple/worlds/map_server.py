"""A map_server map: an image, and the YAML keys that define its interpretation."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from apple.runtime.checks import InputError, IntArray, check_array, check_choice, check_number
from apple.worlds.cell_grid import FREE, OCCUPIED, UNCERTAIN, UNKNOWN, LabeledGrid

KEYS = ("image", "resolution", "origin", "negate", "occupied_thresh", "free_thresh", "mode")
MAX_PIXELS = 100_000_000
MAX_SIDE_PIXELS = 20_000
_IMAGE_FORMATS = ("PPM", "PNG", "BMP", "JPEG")
_UNKNOWN_PIXEL_VALUE = 205
"""map_saver's pixel value for unknown cells. ROS 2's free_thresh of 0.25 classifies it as free."""


def resolve_file(yaml_path: Path, settings: Mapping[str, Any], key: str) -> Path:
    """Resolve ``settings[key]`` as a path relative to the directory of ``yaml_path``."""
    name = settings.get(key)
    if not isinstance(name, str) or not name:
        raise InputError(f"{key} must be a file name, not {name!r}.")
    path = yaml_path.parent / name
    if not path.is_file():
        raise InputError(
            f"The {key} {path} does not exist. Specify a path relative to the YAML file."
        )
    return path


def read_labeled_grid(
    image: Path, settings: Mapping[str, Any], unknown_is_free: bool
) -> LabeledGrid:
    """Read an image as map_server does, and its values as costmap_2d's static layer does."""
    for key in ("resolution", "origin"):
        if key not in settings:
            raise InputError(f"The map has no {key}. Add it.")
    resolution = _read_number(settings, "resolution", 0.0, 0.005, 1.0)
    origin = check_array("origin", settings["origin"], (3,))
    check_number("origin", abs(origin).max(), 0, 1e8)
    occupied_threshold = _read_number(settings, "occupied_thresh", 0.65, 0.0, 1.0)
    free_threshold = _read_number(settings, "free_thresh", 0.196, 0.0, 1.0)
    mode = check_choice("mode", settings.get("mode", "trinary"), ("trinary", "scale", "raw"))
    negate = settings.get("negate", 0)
    if negate not in (0, 1, "0", "1"):
        raise InputError(f"negate must be 0 or 1, not {negate!r}.")

    channel_sums, channel_count, is_opaque = _sum_channels(_decode_image(image))
    intensity = np.arange(255 * channel_count + 1) / channel_count
    intensity = 255 - intensity if int(negate) else intensity
    if mode == "raw":
        label_conditions = {
            UNKNOWN: intensity >= 255,
            OCCUPIED: intensity >= 100,
            FREE: intensity < 1,
        }
    else:
        occupancy = (255 - intensity) / 255
        label_conditions = {
            OCCUPIED: occupancy > occupied_threshold,
            UNCERTAIN: (intensity == _UNKNOWN_PIXEL_VALUE) & (occupancy < free_threshold),
        }
        label_conditions |= {
            FREE: occupancy < free_threshold,
            UNKNOWN: np.full(len(intensity), mode == "trinary"),
        }
    labels = np.select(list(label_conditions.values()), list(label_conditions), UNCERTAIN).astype(
        np.uint8
    )[channel_sums]
    if mode != "raw":  # A transparent pixel is unknown, whatever colour an editor left in it.
        labels = np.where(is_opaque, labels, np.uint8(UNKNOWN))
    return LabeledGrid.from_labels(
        np.ascontiguousarray(labels[::-1]), resolution, origin, unknown_is_free
    )


def _read_number(
    settings: Mapping[str, Any], key: str, default: float, low: float, high: float
) -> float:
    """Read a number, which map_server also accepts as a quoted string."""
    value = settings.get(key, default)
    try:
        value = float(value) if isinstance(value, str) else value
    except ValueError:
        raise InputError(f"{key} must be a number, not {value!r}.") from None
    return check_number(key, value, low, high)


def _decode_image(path: Path) -> Image.Image:
    """Decode an image, after checking the size in its header against the limits."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            with Image.open(path, formats=_IMAGE_FORMATS) as image:
                if image.width * image.height <= MAX_PIXELS and max(image.size) <= MAX_SIDE_PIXELS:
                    image.load()
                    return image
    except Image.DecompressionBombError:
        pass
    except OSError, ValueError, SyntaxError:
        raise InputError(
            f"{path.name} is damaged, or not a PGM, PNG, BMP or JPEG image. Save it again."
        ) from None
    raise InputError(
        f"{path.name} exceeds the limit of {MAX_PIXELS:,} pixels "
        f"or {MAX_SIDE_PIXELS:,} per side. Crop it."
    )


def _sum_channels(image: Image.Image) -> tuple[IntArray, int, Any]:
    """Return each pixel's sum over colour channels, the channel count, and the opacity mask.

    map_server averages alpha too, which turns the unknown grey of an opaque image into free space.
    """
    if image.mode.startswith("I"):
        return np.asarray(image) >> 8, 1, True
    if image.mode in ("1", "L") and not image.has_transparency_data:
        return np.asarray(image.convert("L")), 1, True
    image = image.convert("RGBA")
    channel_sums = np.zeros(image.size[::-1], np.uint16)
    for channel in "RGB":
        channel_sums += np.asarray(image.getchannel(channel))
    return channel_sums, 3, np.asarray(image.getchannel("A")) > 0
