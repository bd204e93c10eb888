import shutil

import numpy as np
import pytest

from apple import InputError, World, generate_worlds, load_worlds, read_world
from apple.worlds import barn as generator
from apple.worlds.storage import compute_fingerprint, pack_worlds, unpack_worlds

CYLINDER = "<cylinder><radius>0.2</radius><length>1</length></cylinder>"
BOX = "<box><size>2 0.4 1</size></box>"


def format_sdf(shape=CYLINDER, pose="1 2 0 0 0 1.5707963", extra=""):
    return f"""<?xml version="1.0"?>
<sdf version="1.6"><world name="w"><include><uri>model://sun</uri></include>
<model name="post"><pose>{pose}</pose><link name="l"><pose>1 0 0 0 0 0</pose>
<collision name="c"><geometry>{shape}</geometry></collision></link></model>{extra}</world></sdf>"""


def test_generated_worlds_are_deterministic_and_splits_are_disjoint():
    assert compute_fingerprint(generate_worlds(1, 1)) == compute_fingerprint(generate_worlds(1, 1))
    assert compute_fingerprint(generate_worlds(1, 1)) != compute_fingerprint(generate_worlds(2, 1))
    train, test = (
        {world.name for world in load_worlds(split=split)} for split in ("train", "test")
    )
    assert (len(train), len(test), len(train | test)) == (250, 50, 300)


def test_reference_paths_have_clearance_and_limited_turn_angle(worlds):
    for world in worlds:
        cells = np.rint(
            (world.path - generator.convert_path_cells(np.zeros(2))) / generator.CELL_SIZE
        )
        cylinders = np.rint((world.circles[:, :2] - generator.GRID_ORIGIN) / generator.CELL_SIZE)
        assert abs(cells[:, None] - cylinders).max(axis=2).min() >= 3
        assert (cells[0, 1], cells[-1, 1]) == (0, 29)
        moves = np.diff(cells, axis=0)
        assert abs(moves).max() == 1
        assert ((moves[1:] * moves[:-1]).sum(axis=1) > 0).all()


def test_official_worlds_match_published_statistics(barn):
    worlds = load_worlds(barn.parent)
    counts = [len(w.circles) for w in worlds]
    lengths = [w.path_length for w in worlds]
    assert [world.name for world in worlds] == list(map(str, range(300)))
    assert (min(counts), max(counts), round(np.mean(counts))) == (181, 365, 263)
    assert np.round([min(lengths), max(lengths), np.mean(lengths)], 2).tolist() == [
        10.05,
        13.74,
        11.42,
    ]
    assert (
        read_world(barn / "world_8.world").path_length == load_worlds(barn, "test")[1].path_length
    )


def test_missing_path_directory_plans_reference_path(barn, tmp_path):
    (world,) = load_worlds(shutil.copy(barn / "world_0.world", tmp_path), "test")
    assert 10 < world.path_length <= read_world(barn / "world_0.world").path_length


def test_score_matches_barn_formula():
    world = World(name="x", circles=np.empty((0, 3)))
    assert [world.score(time) for time in (3, 10, 20, 40, 99)] == [0.5, 0.5, 0.25, 0.125, 0.125]


def test_poses_compose_and_saved_state_takes_precedence(tmp_path):
    path = tmp_path / "my wörld.world"
    path.write_text("\ufeff" + format_sdf(), encoding="utf-8", newline="\r\n")
    np.testing.assert_allclose(load_worlds(path)[0].circles, [[1, 3, 0.2]], atol=1e-6)
    state = "<state><model name='post'><pose>5 5 0 0 0 0</pose><scale>2 2 1</scale></model></state>"
    path.write_text(format_sdf(extra=state))
    np.testing.assert_allclose(load_worlds(path)[0].circles, [[6, 5, 0.4]])


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (format_sdf()[:200], "damaged"),
        ("", "damaged"),
        ("<robot/>", "no <world>"),
        (format_sdf("<mesh><uri>x.dae</uri></mesh>"), "'post' is a mesh"),
        (format_sdf(pose="1 2 0 1.57 0 0"), "tilted"),
        (format_sdf(pose="1 nan 0 0 0 0"), "6 number"),
        (format_sdf(extra="<include><uri>model://table</uri></include>"), "model://table"),
        (format_sdf("<sphere><radius>1</radius></sphere>"), "'post' is a sphere"),
        (format_sdf(BOX, "1 2 0 0.5 0 0"), "tilted box"),
        (format_sdf("<plane><normal>1 0 0</normal></plane>"), "non-horizontal plane"),
        (format_sdf("<box><size>1 1e30 1</size></box>"), "needs a size"),
        (format_sdf().replace("<sdf", '<!DOCTYPE s [<!ENTITY a "1">]><sdf'), "entities"),
        pytest.param(format_sdf(extra="<a/>" * 5_000_001), "exceeds the limit", id="huge"),
        pytest.param(format_sdf(extra="<model>" * 999 + "</model>" * 999), "damaged", id="deep"),
    ],
)
def test_invalid_world_file_raises_input_error(tmp_path, text, expected_message):
    (tmp_path / "bad.world").write_text(text)
    with pytest.raises(InputError, match=f"bad.world.*{expected_message}"):
        load_worlds(tmp_path)


def test_box_pose_composes_ancestor_rotations(tmp_path):
    inner_model = format_sdf(BOX, "1 0 0.5 0 0 0.5").split("</include>")[1].split("</world>")[0]
    rolled_model = inner_model.replace("1 0 0.5 0 0 0.5", "0 0 3 1.5707963 0 0")
    nested = f"<model name='m'><pose degrees='true'>5 0 0 0 0 90</pose>{inner_model}</model>"
    (tmp_path / "a.world").write_text(format_sdf(extra=nested + rolled_model))
    world = read_world(tmp_path / "a.world")
    expected_box = [5 - np.sin(0.5), 1 + np.cos(0.5), np.pi / 2 + 0.5, 2, 0.4]
    np.testing.assert_allclose(world.boxes, [expected_box, [1, 0, 0, 2, 1]], atol=1e-6)
    np.testing.assert_allclose(world.heights, [[-0.5, 0.5], [0, 1], [2.8, 3.2]], atol=1e-6)


def test_gazebo_world_supports_planned_path_and_sampled_routes(tmp_path):
    distant_model = format_sdf(BOX, "2 14 0 0 0 0").split("</include>")[1].split("</world>")[0]
    (tmp_path / "a.world").write_text(format_sdf(BOX, "-3.25 8 0 0 0 0", extra=distant_model))
    (world,) = load_worlds(tmp_path / "a.world")
    assert world.path_length == pytest.approx(2 * np.hypot(4.8, 1.27) + 0.4, rel=0.01)
    (tmp_path / "a.yaml").write_text("map: a.world\nroutes: 12")
    worlds = unpack_worlds(pack_worlds(load_worlds(tmp_path / "a.yaml")))
    assert (len(worlds), len({id(world.boxes) for world in worlds})) == (12, 1)


def test_missing_world_files_raise_input_error(tmp_path):
    with pytest.raises(InputError, match="no worlds at"):
        load_worlds(tmp_path / "nowhere")
    (tmp_path / "world_0.world").write_text(format_sdf())
    with pytest.raises(InputError, match=r"lacks 49 .* world_8\.world"):
        load_worlds(tmp_path, "test")
    (tmp_path / "path_files").mkdir()
    with pytest.raises(InputError, match=r"path_0\.npy"):
        load_worlds(tmp_path)


def test_pack_worlds_round_trip(worlds):
    assert compute_fingerprint(unpack_worlds(pack_worlds(worlds))) == compute_fingerprint(worlds)
