"""A top view of a simulated robot."""

import numpy as np
from PIL import Image, ImageDraw

from apple.runtime.checks import FloatArray
from apple.sim.simulator import Simulator
from apple.worlds.scene import serialize_scene

_IMAGE_SIZE_PIXELS = 640
_MARGIN_METERS = 1.2


def transform_to_world(points: FloatArray, x: float, y: float, yaw: float) -> FloatArray:
    """Transform points, shape ``(..., 2)``, from a robot's frame to the world frame."""
    cosine = np.cos(yaw)
    sine = np.sin(yaw)
    return points @ np.array([[cosine, sine], [-sine, cosine]]) + [x, y]


def draw_top_view(simulator: Simulator, robot_index: int) -> np.ndarray:
    """Return the world, goal, plan, scan and body as a square RGB image, y upwards."""
    world = simulator.worlds[simulator.world_indices[robot_index]]
    lidar = simulator.robot.lidar
    pose = simulator.ground_truth[robot_index, :3]
    scene = serialize_scene(world, simulator.robot.size.height, np.array([pose[:2]]))
    lower_corner, upper_corner = np.array(scene["view"]) + np.array(
        [[-_MARGIN_METERS], [_MARGIN_METERS]]
    )
    pixels_per_meter = _IMAGE_SIZE_PIXELS / (upper_corner - lower_corner).max()
    image = Image.new("RGB", (_IMAGE_SIZE_PIXELS, _IMAGE_SIZE_PIXELS), "white")
    canvas = ImageDraw.Draw(image)

    def convert_to_pixels(points: FloatArray) -> FloatArray:
        return (points - (lower_corner + upper_corner) / 2) * [
            pixels_per_meter,
            -pixels_per_meter,
        ] + _IMAGE_SIZE_PIXELS / 2

    def draw_discs(centres: FloatArray, radii: FloatArray | float, colour: str) -> None:
        pixel_centres = convert_to_pixels(centres)
        pixel_radii = np.reshape(radii, (-1, 1)) * pixels_per_meter
        for box in np.hstack([pixel_centres - pixel_radii, pixel_centres + pixel_radii]).tolist():
            canvas.ellipse(box, fill=colour)

    draw_discs(world.goal[None], simulator.rules.goal_radius, "#d3f0d9")
    circles = np.reshape(scene["circles"], (-1, 3))
    draw_discs(circles[:, :2], circles[:, 2], "#5b6470")
    for corners in convert_to_pixels(np.reshape(scene["polygons"], (-1, 4, 2))):
        canvas.polygon(corners.ravel().tolist(), fill="#5b6470")
    canvas.line(
        convert_to_pixels(transform_to_world(simulator.plans(2000)[robot_index], *pose))
        .ravel()
        .tolist(),
        "#2f6fdb",
        2,
    )
    has_return = np.isfinite(simulator.ranges[robot_index])
    directions = np.column_stack([np.cos(lidar.angles), np.sin(lidar.angles)])[has_return]
    scan_points = directions * simulator.ranges[robot_index, has_return, None] + [lidar.offset, 0]
    draw_discs(transform_to_world(scan_points, *pose), 1 / pixels_per_meter, "#e5484d")
    for index, outline in enumerate(
        convert_to_pixels(transform_to_world(simulator.robot.polygons, *pose))
    ):
        canvas.polygon(outline.ravel().tolist(), fill="#22262b" if index else "#f2b705")
    return np.array(image)
