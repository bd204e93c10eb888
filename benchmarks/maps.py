"""Times a control cycle in buildings of 1,000 and 10,000 square metres, and in BARN.

Usage: python -m benchmarks.maps
"""

import json
import tempfile
import tracemalloc
from pathlib import Path

import attrs
import numpy as np
from PIL import Image

import apple
from benchmarks.timing import measure_seconds

_ROOM_CELLS = 160
_DOOR_CELLS = 24
"""Cells of 5 cm."""


def write_building(directory: Path, side_metres: int) -> Path:
    """Write a map of furnished rooms with a door in each wall, with SLAM-like edge noise."""
    rng = np.random.default_rng(0)
    side_cells = side_metres * 20
    is_occupied = np.zeros((side_cells, side_cells), bool)
    for y, x in rng.integers(0, side_cells, (side_metres**2 // 8, 2)):
        is_occupied[y : y + rng.integers(2, 16), x : x + rng.integers(2, 16)] = True
    for grid in (is_occupied, is_occupied.T):
        for line in range(_ROOM_CELLS, side_cells - _ROOM_CELLS // 2, _ROOM_CELLS):
            grid[line : line + 2] = True
            for room in range(0, side_cells, _ROOM_CELLS):
                door = room + rng.integers(10, _ROOM_CELLS - _DOOR_CELLS - 10)
                grid[line - _DOOR_CELLS : line + _DOOR_CELLS, door : door + _DOOR_CELLS] = False
        grid[:2] = grid[-2:] = True
    for axis in (0, 1):
        is_occupied |= np.roll(is_occupied, 1, axis) & (rng.random(is_occupied.shape) < 0.3)
    Image.fromarray(np.where(is_occupied, 0, 254).astype(np.uint8)).save(directory / "building.pgm")
    path = directory / "building.yaml"
    path.write_text("image: building.pgm\nresolution: 0.05\norigin: [0, 0, 0]\n")
    return path


def measure_cycle_microseconds(
    worlds: list[apple.World], robot: apple.Robot, robot_count: int = 8
) -> float:
    """Return the CPU time of a cycle over whole episodes, excluding the first plan."""
    simulator = apple.Simulator(worlds, robot_count, robot, threads=1)
    for index in range(robot_count):
        simulator.reset(index, index * len(worlds) // robot_count, index)
    simulator.advance(0)
    cpu_seconds = 0.0
    while (simulator.outcomes == apple.Outcome.RUNNING).any():
        cpu_seconds += measure_seconds(lambda: simulator.advance(1))[1]
        # Exclude stalled robots, whose cycles only replan.
        for index in range(robot_count):
            if simulator.get_episode_metrics(index).failed_cycle_count > 5:
                simulator.stop(index)
    return 1e6 * cpu_seconds / simulator.cycle_counts.sum()


def measure_cycles(worlds: list[apple.World], robot_count: int = 8) -> dict[str, float]:
    """Time a cycle without replanning, then with a 20 Hz global costmap, then with 1 Hz plans."""
    stack = apple.MoveBase(planner_frequency=0)
    stacks = {
        "cycle_us": stack,
        "cycle_updating_us": attrs.evolve(stack, global_update_frequency=20),
        "cycle_replanning_us": apple.MoveBase(),
    }
    return {
        name: measure_cycle_microseconds(worlds, apple.Robot(move_base=stack), robot_count)
        for name, stack in stacks.items()
    }


def measure_building(side_metres: int) -> dict[str, object]:
    """Time the reading of a new map, and cycles on its routes and on routes that cross it."""
    with tempfile.TemporaryDirectory() as directory:
        path = write_building(Path(directory), side_metres)
        worlds = []
        read_seconds = measure_seconds(lambda: worlds.extend(apple.load_worlds(path)))[1]
        cached_read_seconds = measure_seconds(lambda: apple.load_worlds(path))[1]
        with path.open("a") as file:
            file.write(f"routes: 2\nlengths: [{side_metres}, {2 * side_metres}]\n")
        crossing_worlds = apple.load_worlds(path)
    metrics = {"routes": measure_cycles(worlds), "across": measure_cycles(crossing_worlds, 2)}
    tracemalloc.start()
    simulator = apple.Simulator(worlds, 32, threads=1)
    simulator.advance(0)
    megabytes = tracemalloc.get_traced_memory()[0] / 1e6
    tracemalloc.stop()
    return metrics | {
        "across_m": np.mean([world.path_length for world in crossing_worlds]),
        "walls": len(worlds[0].map.walls),
        "read_cpu_s": read_seconds,
        "read_again_cpu_s": cached_read_seconds,
        "simulator_of_32_mb": megabytes,
    }


def run_benchmark() -> dict[str, object]:
    """Return the cycle times in BARN and in both buildings."""
    return {
        "barn": measure_cycles(apple.load_worlds(), 24),
        "32_m": measure_building(32),
        "100_m": measure_building(100),
    }


if __name__ == "__main__":
    print(json.dumps(run_benchmark(), indent=1))
