"""The memory that TrajectoryPlannerROS's kernels operate on."""

from typing import NamedTuple

import numpy as np

from apple.kernels.jit import Array, Record
from apple.kernels.memory import allocate_aligned, create_record_type, round_up
from apple.planners.controllers.trajectory_planner.settings import MAX_SAMPLES
from apple.planners.costmap.distance_field import BfsWorkspace
from apple.planners.costmap.metadata import compute_grid_size

SAMPLE_LANES = 8
TRAJECTORY_FIELD_COUNT = 13
CONFIG = create_record_type("period xy_goal_tolerance yaw_goal_tolerance", "dwa meter_scoring")
MEMORY = create_record_type(
    "turn_x turn_y escape_x escape_y escape_yaw",
    "turned_left turned_right right_barred left_barred escaping turning_to_goal",
)
"""One robot's oscillation, escape and goal state, which persists between control cycles."""
_CANDIDATE = create_record_type(
    "distance_cost cost",
    "sample_index end_x end_y lookahead_x lookahead_y occupancy_cost next_step step_stride",
)
_HEAP_ENTRY = create_record_type("cost", "candidate_index")


class SearchWorkspace(NamedTuple):
    """A thread's workspace for one decision."""

    bfs: BfsWorkspace
    goal_distances: Array
    path_distances: Array
    plan_cells: Array
    samples: Array
    """A row of speeds and a row of turn rates."""
    trajectories: Array
    """Each sample's ``Trajectory`` fields, in blocks of ``SAMPLE_LANES``."""
    probes: Array
    candidates: Array
    """The samples that may still be valid."""
    heap: Array
    row_ranges: Array

    @classmethod
    def build(cls, layout: Record) -> SearchWorkspace:
        """Allocate a workspace for one local costmap size."""
        cell_count = compute_grid_size([layout])
        sample_count = round_up(MAX_SAMPLES * (MAX_SAMPLES + 1) + SAMPLE_LANES, SAMPLE_LANES)
        block_shape = (sample_count // SAMPLE_LANES, TRAJECTORY_FIELD_COUNT, SAMPLE_LANES)
        return cls(
            bfs=BfsWorkspace.build(layout),
            goal_distances=np.zeros(cell_count, np.int32),
            path_distances=np.zeros(cell_count, np.int32),
            plan_cells=np.zeros((cell_count, 2), np.int16),
            samples=allocate_aligned((2, sample_count), np.float64),
            trajectories=allocate_aligned(block_shape, np.float64),
            probes=allocate_aligned((5, SAMPLE_LANES), np.float64),
            candidates=np.zeros(sample_count, _CANDIDATE),
            heap=np.zeros(sample_count, _HEAP_ENTRY),
            row_ranges=np.zeros((layout["width"], 2), np.int32),
        )


class TrajectoryPlannerBuffers(NamedTuple):
    """All robots' parameters and memory, and one thread's workspace."""

    config: Record
    parameters: Array
    memory: Array
    workspace: SearchWorkspace
