import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from apple import InputError, OccupancyMap, Robot, RobotSize, load_worlds
from apple.worlds.storage import compute_fingerprint, pack_worlds, unpack_worlds
from apple.worlds.world import compute_polygon_edges, subdivide_segments

MAP_YAML = "image: floor.png\nresolution: 0.1\norigin: [-1, 2, 0]\n"
ROUTE_YAML = "start: [0, 3, 1.5]\ngoal: [6, 3]\n"


def create_pixels():
    """Two rooms, from (-1, 2) to (7, 8), with a 1 m door at the top of the wall at x = 3."""
    pixels = np.zeros((60, 80), np.uint8)
    pixels[1:-1, 1:-1] = 254
    pixels[11:, 39:41] = 0
    return pixels


@pytest.fixture
def load_map(tmp_path):
    def load_map(text, image=None, split="all", size=None):
        image = create_pixels() if image is None else image
        (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(
            tmp_path / "floor.png"
        )
        (tmp_path / "floor.yaml").write_text(text, encoding="utf-8")
        return load_worlds(tmp_path / "floor.yaml", split, size)

    return load_map


def test_single_route_has_shortest_path_and_belongs_to_every_split(load_map):
    (world,) = load_map(MAP_YAML + ROUTE_YAML, split="test")
    assert (world.start.tolist(), world.goal.tolist()) == ([0, 3, 1.5], [6, 3])
    # Two tangents to, and an arc around, each corner of the wall's end at (3 +- 0.1, 6.9).
    corner_distance = np.hypot(2.9, 3.9)
    radius = 0.265
    arc = np.arctan2(3.9, 2.9) + np.arcsin(radius / corner_distance)
    shortest = 2 * (np.sqrt(corner_distance**2 - radius**2) + radius * arc) + 0.2
    assert world.path_length == pytest.approx(shortest, rel=0.015)
    assert world.time_scale == 1.5


@pytest.mark.parametrize(
    ("extra_yaml", "image"),
    [
        ("negate: 1", 255 - create_pixels()),
        ("negate: true\nmode: trinary", 255 - create_pixels()),
        ("mode: raw", np.where(create_pixels(), 0, 100).astype(np.uint8)),
        ("mode: scale", Image.fromarray(create_pixels()).convert("RGBA")),
        ("occupied_thresh: '0.3'\nfree_thresh: 1e-1", create_pixels().clip(170)),
        ("", create_pixels().astype(np.uint16) * 257),
        ("", create_pixels() > 0),
        *(
            ("", Image.fromarray(create_pixels()).convert(mode))
            for mode in ("RGB", "RGBA", "P", "LA")
        ),
    ],
)
def test_image_encodings_give_equal_fingerprints(load_map, extra_yaml, image):
    assert compute_fingerprint(
        load_map(MAP_YAML + ROUTE_YAML + extra_yaml, image)
    ) == compute_fingerprint(load_map(MAP_YAML + ROUTE_YAML))


@pytest.mark.parametrize("free_threshold", [0.196, 0.25])
@pytest.mark.parametrize("image_mode", ["RGBA", "LA", "P", "RGB"])
def test_alpha_channel_does_not_change_routes(load_map, image_mode, free_threshold):
    pixels = np.pad(create_pixels(), 60, constant_values=205)
    pixels[60, 70:85] = 254  # An open door to unmapped space.
    text = f"{MAP_YAML}free_thresh: {free_threshold}\nroutes: 8"
    worlds = load_map(text, Image.fromarray(pixels).convert(image_mode))
    assert compute_fingerprint(worlds) == compute_fingerprint(load_map(text, pixels))
    endpoints = np.array([point for world in worlds for point in (world.start[:2], world.goal)])
    assert ((endpoints > (5, 8)) & (endpoints < (13, 14))).all()


def test_transparent_pixels_are_unknown(load_map):
    pixels = np.pad(create_pixels(), 60, constant_values=205)
    pixels[60, 70:85] = 254
    is_mapped = pixels != 205
    with_alpha = np.dstack([np.where(is_mapped, pixels, 255), 255 * is_mapped]).astype(np.uint8)
    text = f"{MAP_YAML}routes: 8"
    assert compute_fingerprint(load_map(text, with_alpha)) == compute_fingerprint(
        load_map(text, pixels)
    )


def test_route_file_resolves_map_in_another_directory(load_map, tmp_path):
    (directory := tmp_path / "my cartés").mkdir()
    rows = "\n".join(" ".join(map(str, row)) for row in create_pixels())
    (directory / "a b.pgm").write_text(f"P2\n# ascii\n80 60\n255\n{rows}\n")
    (directory / "m.yaml").write_text(MAP_YAML.replace("floor.png", "a b.pgm"))
    (world,) = load_map("\ufeffmap: my cartés/m.yaml # here\r\nknown: false\r\n" + ROUTE_YAML)
    assert (world.map.digest, world.known) == (load_map(MAP_YAML + ROUTE_YAML)[0].map.digest, False)


@pytest.mark.parametrize("yaw", [np.pi / 2, -0.6])
def test_origin_yaw_rotates_map(load_map, yaw):
    start, goal, wall = (
        (np.array([1 + 1j, 7 + 1j, 4 + 2j]) * np.exp(1j * yaw)).view(float).reshape(3, 2)
    )
    text = MAP_YAML.replace("[-1, 2, 0]", f"[0, 0, {yaw}]")
    (world,) = load_map(f"{text}start: {start.tolist()}\ngoal: {goal.tolist()}")
    assert not world.map.is_free(wall)
    assert world.path_length == pytest.approx(
        load_map(MAP_YAML + ROUTE_YAML)[0].path_length, rel=0.02
    )


def test_unknown_cells_are_solid_unless_narrow_or_configured_free(load_map):
    pixels = create_pixels()
    pixels[1:11, 35:45] = 205
    with pytest.raises(InputError, match="has no path from"):
        load_map(MAP_YAML + ROUTE_YAML, pixels)
    assert load_map(MAP_YAML + ROUTE_YAML + "unknown: free", pixels)[0].path_length < 11
    pixels[1:11:2, 35:39] = pixels[1:11, 39:45] = pixels[1:11, 35:39:2] = 254
    assert load_map(MAP_YAML + ROUTE_YAML, pixels)[0].path_length < 11


def test_sampled_routes_are_deterministic_collision_free_and_disjoint(load_map):
    text = MAP_YAML + "routes: 60\nlengths: [4, 9]\n"
    test, train = (load_map(text, split=split) for split in ("test", "train"))
    assert (len(test), len(train)) == (10, 50)
    fit, validation = ({w.name for w in load_map(text, split=x)} for x in ("fit", "validation"))
    assert (len(validation), fit ^ validation) == (10, {world.name for world in train})
    assert (
        compute_fingerprint(load_map(text + "#"))
        == compute_fingerprint(test + train)
        != compute_fingerprint(load_map(text + "seed: 1"))
    )
    train_endpoints = np.array([world.route[[0, -1]] for world in train])
    for world in test:
        for endpoints in (world.route[[0, -1]], world.route[[-1, 0]]):
            assert np.linalg.norm(train_endpoints - endpoints, axis=2).max(axis=1).min() > 0.3
    walls = subdivide_segments(test[0].map.walls, 0.02)[:, 0] @ [1, 1j]
    for world in test + train[:10]:
        assert 4 <= world.path_length <= 9
        distances = abs(
            subdivide_segments(compute_polygon_edges(world.route)[:-1], 0.05).reshape(-1, 2)
            @ [[1], [1j]]
            - walls
        )
        assert distances.min() > 0.265 - 0.1
        assert distances[[0, -1]].min() > 0.45


def test_sampled_routes_respect_robot_size_and_outer_walls(load_map):
    assert Robot().size == RobotSize()

    def crosses_wall(world):
        return (world.start[0] < 3) != (world.goal[0] < 3)

    assert any(map(crosses_wall, load_map(MAP_YAML + "routes: 20")))
    wide_size = RobotSize(half_width=0.55, radius=0.6)
    assert not any(map(crosses_wall, load_map(MAP_YAML + "routes: 20", size=wide_size)))
    text = MAP_YAML.replace("[-1, 2, 0]", "[-4, -1, 0]") + "routes: 20\nfree_thresh: 0.25"
    for padding_value in (254, 205):
        worlds = load_map(text, np.pad(create_pixels(), 30, constant_values=padding_value))
        assert (abs(np.vstack([world.route for world in worlds]) - (3, 5)) < (4, 3)).all()


def test_sampling_supports_fixed_start_or_goal(load_map):
    assert {tuple(w.start) for w in load_map(MAP_YAML + "routes: 6\nstart: [0, 3]")} == {(0, 3, 0)}
    worlds = load_map(MAP_YAML + "routes: 6\ngoal: [6, 3]")
    assert ({tuple(w.goal) for w in worlds}, len({tuple(w.start) for w in worlds})) == ({(6, 3)}, 6)


def test_listed_routes_are_split_by_endpoints_or_explicit_key(load_map):
    text = (
        MAP_YAML
        + "start: [0, 3]\nroutes:\n- {goal: [6, 3], name: far}\n- {start: [6, 3], goal: [0, 3]}\n"
    )
    far, reverse, near = load_map(text + "- {goal: [1, 6]}")
    assert (far.name, {far.split, near.split}) == ("far", {"train", "test"})
    assert far.split == reverse.split
    assert [w.split for w in load_map(text + "- {goal: [1, 6], split: test}")] == [
        "train",
        "train",
        "test",
    ]


def test_pack_worlds_preserves_shared_map(load_map):
    worlds = load_map(MAP_YAML + "routes: 12")
    unpacked = unpack_worlds(pack_worlds(worlds))
    assert compute_fingerprint(unpacked) == compute_fingerprint(worlds)
    assert len({id(world.map) for world in unpacked}) == 1
    assert [world.split for world in unpacked] == [world.split for world in worlds]
    pixels = create_pixels()
    pixels[0, 0] = 254
    assert compute_fingerprint(load_map(MAP_YAML + ROUTE_YAML, pixels)) != compute_fingerprint(
        load_map(MAP_YAML + ROUTE_YAML)
    )


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("- 1", "not a map"),
        (MAP_YAML.replace("floor.png", "/old/floor.png"), "does not exist"),
        (MAP_YAML.replace("floor.png", "floor.yaml"), "not a PGM"),
        (MAP_YAML.replace("resolution: 0.1\n", ""), "no resolution"),
        (MAP_YAML.replace("0.1", "0,1"), "resolution must be a number"),
        (MAP_YAML.replace(", 0]", "]"), "origin must have shape"),
        (MAP_YAML + "negate: 1", "too little free space"),
        (MAP_YAML + "mode: grey", "Unknown mode"),
        (MAP_YAML + "rotues: 5", "Did you mean 'routes'"),
        (MAP_YAML + "routes: 1e9", "between 2 and 5000"),
        (MAP_YAML + "routes: [{start: [0, 3]}]", "Route 1 requires {start"),
        (MAP_YAML + "start: [3, 3]", r"\(3, 3\) is in an obstacle"),
        (MAP_YAML + "start: [2.8, 3]", "does not fit"),
        (MAP_YAML + "goal: [300, 3]", "off the map"),
        (MAP_YAML + "goal: kitchen", r"must be \[x, y\]"),
        (MAP_YAML + "lengths: [9, 2]", "shortest, longest"),
    ],
)
def test_invalid_map_yaml_raises_input_error(load_map, text, expected_message):
    with pytest.raises(InputError, match=f"floor.yaml.*{expected_message}"):
        load_map(text)


def test_oversized_map_raises_input_error(load_map, tmp_path):
    with pytest.raises(InputError, match="6,000 per side"):
        load_map(MAP_YAML, np.full((8, 7000), 254, np.uint8))
    with pytest.raises(InputError, match="2,000,000 corners"):
        OccupancyMap(solid=np.random.default_rng(0).random((2100, 2100)) < 0.5)
    for side in (11_000, 100_000):  # The file has no pixel data, so decoding it would fail.
        header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
        chunks = [header, b"IDAT"]
        data = b"".join(
            struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
        )
        (tmp_path / "floor.png").write_bytes(b"\x89PNG\r\n\x1a\n" + data)
        with pytest.raises(InputError, match="100,000,000 pixels"):
            load_worlds(tmp_path / "floor.yaml")


@given(st.integers(0, 2**32 - 1), st.floats(0, 1))
def test_walls_and_boxes_cover_exactly_the_solid_cells(seed, fill):
    solid = np.pad(np.random.default_rng(seed).random((9, 14)) < fill, 1)
    occupancy_map = OccupancyMap(solid=solid, resolution=0.5, origin=(3, -2))
    first, second = (occupancy_map.walls @ [1, 1j]).T
    assert (first * second.conj()).imag.sum() / 2 == pytest.approx(solid.sum() / 4)
    centres = np.indices(solid.shape)[::-1].T * 0.5 + (3.25, -1.75)
    covers = (
        2 * abs(centres[..., None, :] - occupancy_map.boxes[:, :2]) < occupancy_map.boxes[:, 3:]
    ).all(axis=-1)
    np.testing.assert_array_equal(covers.sum(axis=-1).T, solid)


def test_turtlebot3_map_loads_unmodified(shared):
    path = shared / "user_files/turtlebot3/map.yaml"
    size = RobotSize(half_width=0.12, radius=0.17)
    assert [len(load_worlds(path, split, size)) for split in ("train", "test")] == [250, 50]
    occupancy_map = load_worlds(path, "test", size)[0].map
    assert occupancy_map.is_free(np.array([-2.0, -0.5]))  # The spawn position in its Gazebo world.
    assert not occupancy_map.is_free(np.array([0.0, 0.0]))  # The middle pillar.
    with pytest.raises(InputError, match="no challenge routes"):
        load_worlds(path, "challenge", size)
