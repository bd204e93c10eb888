"""The velocity samples, and a SIMD filter that rejects the invalid ones cheaply."""

from typing import Any

from apple.kernels.geometry import floor_to_int
from apple.kernels.jit import Array, as_unsigned_index, inline_kernel, kernel
from apple.kernels.simd import (
    broadcast_like,
    find_lowest_bit,
    floor,
    gather,
    load,
    pack_mask,
    store,
    where,
)
from apple.planners.controllers.trajectory_planner.buffers import (
    SAMPLE_LANES,
    TRAJECTORY_FIELD_COUNT,
    SearchWorkspace,
)
from apple.planners.controllers.trajectory_planner.trajectories import (
    SearchContext,
    Trajectory,
    compute_steady_pose,
    generate_trajectory,
)
from apple.planners.costmap.inflation_layer import MAX_SQUARED_DISTANCE
from apple.planners.costmap.metadata import is_on_grid

_PROBE_FRACTIONS = (1.0, 0.5, 0.75, 0.25)
"""Where along each trajectory the centre cell is tested. These detect most collisions."""
_STEP_COUNT_FIELD = Trajectory._fields.index("step_count")


@kernel
def generate_samples(
    context: SearchContext, horizon: float, goal_distance: float, is_escaping: bool, samples: Array
) -> tuple[int, int]:
    """List the forward samples, then the turns in place. Return the end index of each group.

    Args:
        context: The decision's inputs.
        horizon: Seconds of acceleration that the samples span.
        goal_distance: Metres to the last point of the plan.
        is_escaping: Whether forward samples are skipped.
        samples: Receives a row of speeds and a row of turn rates.
    """
    parameters = context.parameters
    speed_limit = min(parameters.max_vel_x, goal_distance / parameters.sim_time)
    v = max(parameters.min_vel_x, context.v - parameters.acc_lim_x * horizon)
    max_v = max(min(speed_limit, context.v + parameters.acc_lim_x * horizon), parameters.min_vel_x)
    min_w = max(parameters.min_vel_theta, context.w - parameters.acc_lim_theta * horizon)
    max_w = min(parameters.max_vel_theta, context.w + parameters.acc_lim_theta * horizon)
    dv = (max_v - v) / (parameters.vx_samples - 1)
    dw = (max_w - min_w) / (parameters.vtheta_samples - 1)
    sample_count = 0
    for _ in range(0 if is_escaping else parameters.vx_samples):
        w, next_w = 0.0, min_w
        for _ in range(parameters.vtheta_samples):
            samples[0, as_unsigned_index(sample_count)] = v
            samples[1, as_unsigned_index(sample_count)] = w
            w, next_w = next_w, next_w + dw
            sample_count += 1
        v += dv
    forward_count = sample_count
    min_turn_rate = parameters.min_in_place_vel_theta
    w = min_w
    for _ in range(parameters.vtheta_samples):
        if (w > dw or w < -dw) and w != 0:
            samples[0, sample_count] = 0.0
            samples[1, sample_count] = max(w, min_turn_rate) if w > 0 else min(w, -min_turn_rate)
            sample_count += 1
        w += dw
    # Padding at the current velocity, so that the last vector's spare lanes need no ramp.
    for i in range(sample_count, sample_count + SAMPLE_LANES):
        samples[0, i], samples[1, i] = context.v, context.w
    return forward_count, sample_count


@inline_kernel
def _probe_cells(context: SearchContext, x: Any, y: Any) -> tuple[int, Any]:
    """Return the mask of lanes whose centre may be at ``(x, y)``, and the squared distances."""
    is_inside = is_on_grid(context.metadata, x, y)
    cell = where(is_inside, floor(y) * context.metadata.stride + floor(x), 0.0)
    squared_distance = gather(context.grid.squared_distances, cell)
    is_free = squared_distance > context.grid.info.inscribed_squared_distance
    return pack_mask(is_inside & (is_free | (cell == context.goal_cell))), squared_distance


@inline_kernel
def _probe_trajectories(
    context: SearchContext, trajectories: Trajectory, valid_mask: int, probes: Array
) -> int:
    """Return ``valid_mask`` without the lanes that a probe rejects.

    The rows of ``probes`` receive the end point (2), the lookahead point (2), and the smallest
    squared obstacle distance.
    """
    lookahead = context.parameters.heading_lookahead / context.metadata.resolution
    min_squared = broadcast_like(trajectories.v, MAX_SQUARED_DISTANCE)
    for fraction in _PROBE_FRACTIONS:
        steps = floor((trajectories.step_count - 1.0 - trajectories.ramp_steps) * fraction)
        x, y, sine, cosine = compute_steady_pose(trajectories, steps)
        if fraction == 1.0:
            store(probes, 0, x)
            store(probes, SAMPLE_LANES, y)
            store(probes, 2 * SAMPLE_LANES, x + lookahead * cosine)
            store(probes, 3 * SAMPLE_LANES, y + lookahead * sine)
        free_mask, squared_distance = _probe_cells(context, x, y)
        valid_mask &= free_mask
        min_squared = min(min_squared, squared_distance)
        if not valid_mask:
            break
    store(probes, 4 * SAMPLE_LANES, min_squared)
    return valid_mask


@kernel
def filter_samples(
    context: SearchContext, forward_count: int, sample_count: int, workspace: SearchWorkspace
) -> tuple[int, int]:
    """Make a candidate of each sample that passes the probes. Return each group's end index."""
    samples = workspace.samples
    probes = workspace.probes
    candidate_count = forward_candidate_count = 0
    for start in range(0, sample_count, SAMPLE_LANES):
        v = load(samples, start, SAMPLE_LANES)
        w = load(samples, samples.shape[1] + start, SAMPLE_LANES)
        trajectories = generate_trajectory(context, v, w)
        for field in range(TRAJECTORY_FIELD_COUNT):
            index = start * TRAJECTORY_FIELD_COUNT + field * SAMPLE_LANES
            store(workspace.trajectories, index, trajectories[field])
        valid_mask = (1 << min(sample_count - start, SAMPLE_LANES)) - 1
        valid_mask = _probe_trajectories(context, trajectories, valid_mask, probes)
        block = as_unsigned_index(start // SAMPLE_LANES)
        while valid_mask:
            lane = as_unsigned_index(find_lowest_bit(valid_mask))
            candidate = workspace.candidates[as_unsigned_index(candidate_count)]
            candidate.sample_index = start + find_lowest_bit(valid_mask)
            candidate.end_x, candidate.end_y = int(probes[0, lane]), int(probes[1, lane])
            candidate.lookahead_x = floor_to_int(probes[2, lane])
            candidate.lookahead_y = floor_to_int(probes[3, lane])
            candidate.occupancy_cost = context.grid.costs[as_unsigned_index(probes[4, lane])]
            candidate.next_step = int(workspace.trajectories[block, _STEP_COUNT_FIELD, lane]) - 1
            candidate.step_stride = 0
            candidate_count += 1
            forward_candidate_count += candidate.sample_index < forward_count
            valid_mask &= valid_mask - 1
    return forward_candidate_count, candidate_count
