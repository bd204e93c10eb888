"""The pose at any step of a velocity sample's trajectory, without integrating the earlier steps.

A trajectory ramps from the current velocity to the sample's, then follows a circle or a line, whose
poses have a closed form. Positions are in cells of the local grid. Functions that take ``Any`` work
on one sample or on a SIMD vector of samples.
"""

from typing import Any, NamedTuple

from apple.kernels.geometry import sincos, step_toward
from apple.kernels.jit import Array, Record, as_unsigned_index, inline_kernel, kernel
from apple.kernels.simd import absolute, broadcast_like, floor, pack_mask, where
from apple.planners.controllers.trajectory_planner.buffers import SAMPLE_LANES
from apple.planners.costmap.footprint import Footprint, compute_outline_cost
from apple.planners.costmap.inflation_layer import InflatedGrid
from apple.planners.costmap.metadata import get_cell_index, is_on_grid
from apple.planners.costmap.settings import INSCRIBED, LETHAL

IN_COLLISION = -1
NO_PATH_TO_GOAL = -2
"""The real planner's codes for an outline on an obstacle, and a centre with no path to the goal."""
type Pose = tuple[Any, Any, Any, Any]
"""x, y, and the heading's sine and cosine."""


class SearchContext(NamedTuple):
    """The inputs of one decision, with the position in cells."""

    grid: InflatedGrid
    metadata: Record
    footprint: Footprint
    parameters: Record
    x: float
    y: float
    yaw: float
    v: float
    w: float
    goal_cell: int


class Trajectory(NamedTuple):
    """A velocity sample, and the circle or line that it follows after ``ramp_steps``."""

    v: Any
    w: Any
    dt: Any
    step_count: Any
    ramp_steps: Any
    x: Any
    """With ``y``: the circle's centre, or the line's start."""
    y: Any
    yaw: Any
    yaw_step: Any
    step_x: Any
    """With ``step_y``: one step along the line; zero for a circle."""
    step_y: Any
    lateral_offset: Any
    """With ``backward_offset``: the robot's offset from the circle's centre, in its own frame."""
    backward_offset: Any


@inline_kernel
def _integrate_ramp(
    context: SearchContext, target_v: Any, target_w: Any, dt: Any, max_steps: Any
) -> tuple[Any, Any, Any, Any]:
    """Integrate until the target velocity or ``max_steps``; return the step count and the pose."""
    x, y = broadcast_like(dt, context.x), broadcast_like(dt, context.y)
    yaw = broadcast_like(dt, context.yaw)
    v, w = broadcast_like(dt, context.v), broadcast_like(dt, context.w)
    step_count = broadcast_like(dt, 0.0)
    scale = 1 / context.metadata.resolution
    while True:
        v = step_toward(v, target_v, context.parameters.acc_lim_x * dt)
        w = step_toward(w, target_w, context.parameters.acc_lim_theta * dt)
        is_ramping = ((v != target_v) | (w != target_w)) & (step_count < max_steps)
        if not pack_mask(is_ramping):
            return step_count, x, y, yaw
        sine, cosine = sincos(yaw)
        duration = where(is_ramping, dt, 0.0)
        x, y = x + v * duration * scale * cosine, y + v * duration * scale * sine
        yaw = yaw + w * duration
        step_count = where(is_ramping, step_count + 1.0, step_count)


@inline_kernel
def generate_trajectory(context: SearchContext, v: Any, w: Any) -> Trajectory:
    """Return the trajectory of the sample ``(v, w)``."""
    parameters = context.parameters
    linear_steps = absolute(v) * parameters.sim_time / parameters.sim_granularity
    angular_steps = absolute(w) / parameters.angular_sim_granularity
    step_count = max(floor(max(linear_steps, angular_steps) + 0.5), 1.0)
    dt = parameters.sim_time / step_count
    ramp_steps, x, y, yaw = _integrate_ramp(context, v, w, dt, step_count - 1.0)
    yaw_step = w * dt
    step_length = v * dt * (1 / context.metadata.resolution)
    sine, cosine = sincos(yaw)
    # Steps of equal length and equal yaw change are chords of one circle.
    half_sine, half_cosine = sincos(yaw_step * 0.5)
    is_straight = absolute(yaw_step) < 1e-9
    lateral = where(is_straight, 0.0, step_length * 0.5 * half_cosine / half_sine)
    backward = where(is_straight, 0.0, step_length * 0.5)
    line_step = where(is_straight, step_length, 0.0)
    x, y = x - lateral * sine + backward * cosine, y + lateral * cosine + backward * sine
    step_x, step_y = line_step * cosine, line_step * sine
    return Trajectory(
        v, w, dt, step_count, ramp_steps, x, y, yaw, yaw_step, step_x, step_y, lateral, backward
    )


@inline_kernel
def compute_steady_pose(trajectory: Trajectory, steps: Any) -> Pose:
    """Return the pose ``steps`` steps after the ramp."""
    sine, cosine = sincos(trajectory.yaw + steps * trajectory.yaw_step)
    lateral, backward = trajectory.lateral_offset, trajectory.backward_offset
    x = trajectory.x + steps * trajectory.step_x + lateral * sine - backward * cosine
    y = trajectory.y + steps * trajectory.step_y - lateral * cosine - backward * sine
    return x, y, sine, cosine


@inline_kernel
def compute_pose(context: SearchContext, trajectory: Trajectory, step: int) -> Pose:
    """Return one trajectory's pose after ``step`` steps."""
    if step > trajectory.ramp_steps:
        return compute_steady_pose(trajectory, step - trajectory.ramp_steps)
    _, x, y, yaw = _integrate_ramp(context, trajectory.v, trajectory.w, trajectory.dt, float(step))
    sine, cosine = sincos(yaw)
    return x, y, sine, cosine


@inline_kernel
def compute_occupancy_cost(context: SearchContext, pose: Pose, min_cost: int) -> int:
    """Return the highest of ``min_cost`` and the costs under the robot, or a negative code."""
    x, y, sine, cosine = pose
    grid = context.grid
    metadata = context.metadata
    center_cell = get_cell_index(metadata, x, y)
    if center_cell < 0:
        return IN_COLLISION
    squared_distance = grid.squared_distances[as_unsigned_index(center_cell)]
    radius = context.footprint.radius_cells
    is_inside = is_on_grid(metadata, x - radius, y - radius)
    is_inside &= is_on_grid(metadata, x + radius, y + radius)
    if (
        is_inside
        and squared_distance >= grid.safe_squared_distances[as_unsigned_index(min_cost)]
        and squared_distance > grid.info.inscribed_squared_distance
    ):
        return min_cost
    outline_cost = compute_outline_cost(grid, metadata, context.footprint, x, y, sine, cosine)
    if outline_cost == LETHAL:
        return IN_COLLISION
    if grid.costs[squared_distance] >= INSCRIBED and center_cell != context.goal_cell:
        return NO_PATH_TO_GOAL
    return max(min_cost, max(outline_cost, grid.costs[squared_distance]))


@inline_kernel
def compute_total_cost(candidate: Record, parameters: Record) -> float:
    """Return a lower bound of a candidate's cost, which is exact once all poses are checked."""
    return candidate.distance_cost + parameters.occdist_scale * candidate.occupancy_cost


@inline_kernel
def _load_trajectory(trajectories: Array, sample_index: int) -> Trajectory:
    block = as_unsigned_index(sample_index // SAMPLE_LANES)
    t = trajectories[block, :, as_unsigned_index(sample_index % SAMPLE_LANES)]
    return Trajectory(
        t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7], t[8], t[9], t[10], t[11], t[12]
    )


@kernel
def score_trajectory(
    context: SearchContext, trajectories: Array, candidate: Record, max_cost: float
) -> bool:
    """Check more of a candidate's poses, until all are checked or its cost exceeds ``max_cost``.

    Poses are checked backward from the end, halving the stride in each pass, which rejects bad
    candidates soonest. ``candidate.next_step`` is not positive once all are checked. Returns
    whether the candidate may still be valid.
    """
    trajectory = _load_trajectory(trajectories, candidate.sample_index)
    last_step = int(trajectory.step_count) - 1
    while candidate.next_step > 0 and candidate.cost <= max_cost:
        pose = compute_pose(context, trajectory, candidate.next_step)
        candidate.occupancy_cost = compute_occupancy_cost(context, pose, candidate.occupancy_cost)
        if candidate.occupancy_cost < 0:
            return False
        candidate.cost = compute_total_cost(candidate, context.parameters)
        if candidate.step_stride == 0:
            candidate.step_stride = 2
            while candidate.step_stride < 2 * last_step:
                candidate.step_stride *= 2
        candidate.next_step -= candidate.step_stride
        while candidate.next_step <= 0 and candidate.step_stride > 2:
            candidate.step_stride >>= 1
            candidate.next_step = last_step - (candidate.step_stride >> 1)
    return True
