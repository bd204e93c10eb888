"""Global plans in the robot frame."""

import math

from apple.kernels.geometry import compute_distance, sincos
from apple.kernels.jit import Array, entry_kernel


@entry_kernel
def transform_plans(poses: Array, plans: Array, point_counts: Array, output_plans: Array) -> None:
    """Write each plan in its robot's frame, from the point nearest to the robot on.

    Args:
        poses: A ``POSE`` in odom per robot.
        plans: Points in odom, shape ``(robot_count, capacity, 2)``.
        point_counts: The length of each plan. An empty plan's output is left unchanged.
        output_plans: Shape ``(robot_count, point_count, 2)``. A short plan repeats its end.
    """
    for robot_index in range(len(poses)):
        pose = poses[robot_index]
        plan = plans[robot_index]
        nearest_index, min_distance = -1, math.inf
        for i in range(point_counts[robot_index]):
            distance = compute_distance(pose, plan[i, 0], plan[i, 1])
            if distance < min_distance:
                nearest_index, min_distance = i, distance
        sine, cosine = sincos(pose.yaw)
        for k in range(output_plans.shape[1] if nearest_index >= 0 else 0):
            i = min(nearest_index + k, point_counts[robot_index] - 1)
            dx, dy = plan[i, 0] - pose.x, plan[i, 1] - pose.y
            output_plans[robot_index, k, 0] = cosine * dx + sine * dy
            output_plans[robot_index, k, 1] = cosine * dy - sine * dx
