"""The memory that move_base's kernels operate on."""

from typing import NamedTuple

from apple.kernels.jit import Array, Record
from apple.kernels.memory import create_record_type
from apple.planners.costmap.footprint import Footprint
from apple.planners.costmap.inflation_layer import InflatedGrid
from apple.planners.costmap.metadata import COSTMAP_METADATA
from apple.planners.costmap.obstacle_layer import RaytraceWorkspace
from apple.planners.navfn import PLAN_INFO, PotentialField
from apple.planners.stacks.move_base.settings import MoveBase

PLANNING, CONTROLLING, RECOVERING, ROTATING, ARRIVED, ABORTED = range(6)
"""The values of ``NAVIGATION.mode``."""

CONFIG = create_record_type("period recovery_turn_rate update_range", settings_classes=[MoveBase])
NAVIGATION = create_record_type(
    "last_plan_time last_control_time last_progress_time progress_x progress_y "
    "remaining_rotation rotation_yaw planned_radius planned_scaling",
    "mode recovery_index recovery_trigger planned_cell has_plan",
    plan_info=PLAN_INFO,
)
"""The state that belongs to one goal. The ``planned_`` fields are the last plan's cache key."""
STATE = create_record_type(
    ints="failed_cycle_count recovery_count",
    navigation=NAVIGATION,
    local_costmap=COSTMAP_METADATA,
    global_costmap=COSTMAP_METADATA,
)


class MoveBaseBuffers(NamedTuple):
    """The settings, the state of all robots (a row each), and one thread's workspaces."""

    config: Record
    footprint: Footprint
    static_layers: Array
    state: Array
    local_lethal_cells: Array
    global_lethal_cells: Array
    plans: Array
    """The global plans in odom, shape ``(robot_count, capacity, 2)``."""
    raytrace: RaytraceWorkspace
    local_grid: InflatedGrid
    global_grid: InflatedGrid
    potential_field: PotentialField
