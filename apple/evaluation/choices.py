"""Statistics and plots of the parameter values that a policy selects."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.collections import EllipseCollection, LineCollection, PolyCollection
from matplotlib.figure import Figure

from apple.evaluation.animation import select_worlds_by_path_length
from apple.evaluation.plots import PLOT_STYLE, render_svg
from apple.evaluation.recording import EpisodeRecording, record_episodes
from apple.policies.base import ParameterPolicy
from apple.robots.robot import Robot, Rules
from apple.runtime.checks import FloatArray
from apple.worlds.scene import serialize_scene
from apple.worlds.world import World

_MAX_WORLD_COUNT = 24
_MAX_MAP_COUNT = 4
_MAX_PARAMETER_PANEL_COUNT = 3
_CLEARANCE_BIN_COUNT = 8


class ChoiceSummary(NamedTuple):
    """The distribution of a policy's parameter values, for the report."""

    ranges: dict[str, list[float]]
    """Each parameter's 10th, 50th and 90th percentile, then its bounds."""
    svg: str
    """The figure; empty if no parameter varies."""


def summarize_choices(
    policy: ParameterPolicy,
    worlds: Sequence[World],
    robot: Robot,
    rules: Rules,
    seed: int,
    colour: str,
) -> ChoiceSummary:
    """Run one episode in each of a sample of ``worlds``, and summarize the selected values."""
    worlds = select_worlds_by_path_length(worlds, _MAX_WORLD_COUNT)
    space = policy.space
    decision_cycles = slice(0, None, round(policy.period * robot.move_base.controller_frequency))
    recordings = [
        recording.select_cycles(decision_cycles)
        for recording in record_episodes(policy, worlds, space.names, robot, rules, seed)
    ]
    # Resample each episode to the same length, so that long episodes do not dominate.
    fractions = np.linspace(0, 1, round(np.median([len(x.seconds) for x in recordings])), False)
    samples = [x.select_cycles((fractions * len(x.seconds)).astype(int)) for x in recordings]
    selected_values = np.vstack([sample.parameters for sample in samples])
    clearances = np.concatenate([sample.clearances for sample in samples])
    statistics = np.vstack(
        [np.percentile(selected_values, [10, 50, 90], axis=0), space.low, space.high]
    )
    ranges = dict(zip(space.names, statistics.T.tolist(), strict=True))
    normalized_ranges = dict(
        zip(space.names, np.ptp(space.to_unit(statistics[[0, 2]]), axis=0), strict=True)
    )
    varying_names = sorted(
        (name for name in normalized_ranges if normalized_ranges[name]),
        key=lambda name: -normalized_ranges[name],
    )
    if not varying_names:
        return ChoiceSummary(ranges, "")
    with matplotlib.rc_context(PLOT_STYLE):
        figure = Figure(figsize=(10, 6.6), layout="constrained")
        clearance_figure, map_figure = np.ravel(
            figure.subfigures(2, height_ratios=(2, 3.4), squeeze=False)
        )
        series = {"Speed (m/s)": np.concatenate([x.ground_truth[:, 3] for x in samples])}
        series |= {
            name: selected_values[:, space.names.index(name)]
            for name in varying_names[:_MAX_PARAMETER_PANEL_COUNT]
        }
        for axes, name in zip(clearance_figure.subplots(1, len(series)), series, strict=True):
            _plot_against_clearance(axes, clearances, series[name], colour)
            axes.set(title=name, xlabel="Clearance (m)")
        map_worlds = select_worlds_by_path_length(worlds, _MAX_MAP_COUNT)
        map_axes = map_figure.subplots(1, len(map_worlds), squeeze=False)[0]
        for axes, world in zip(map_axes, map_worlds, strict=True):
            path = _draw_path(
                axes,
                world,
                recordings[worlds.index(world)],
                space.names.index(varying_names[0]),
                robot,
            )
            path.set_clim(ranges[varying_names[0]][0], ranges[varying_names[0]][2])
        map_figure.colorbar(path, ax=map_axes, label=varying_names[0], shrink=0.8, extend="both")
        return ChoiceSummary(ranges, render_svg(figure))


def _plot_against_clearance(
    axes: Any, clearance: FloatArray, values: FloatArray, colour: str
) -> None:
    bin_indices = np.digitize(
        clearance, np.quantile(clearance, np.arange(1, _CLEARANCE_BIN_COUNT) / _CLEARANCE_BIN_COUNT)
    )
    bin_masks = [bin_indices == i for i in np.unique(bin_indices)]
    bin_centres = [np.median(clearance[mask]) for mask in bin_masks]
    low, median, high = np.transpose([np.percentile(values[x], [10, 50, 90]) for x in bin_masks])
    axes.fill_between(bin_centres, low, high, color=colour, alpha=0.18, linewidth=0)
    axes.plot(bin_centres, median, color=colour, marker=".")


def _draw_path(
    axes: Any, world: World, recording: EpisodeRecording, parameter_index: int, robot: Robot
) -> LineCollection:
    """Draw ``world`` and the recorded path, coloured by the parameter at ``parameter_index``."""
    points = recording.ground_truth[:, :2]
    scene = serialize_scene(world, robot.size.height, points)
    circles = np.reshape(scene["circles"], (-1, 3))
    diameters = 2 * circles[:, 2]
    discs = EllipseCollection(
        diameters, diameters, 0, units="xy", offsets=circles[:, :2], offset_transform=axes.transData
    )
    for shapes in (discs, PolyCollection(scene["polygons"], antialiased=False)):
        # Rasterize: thousands of vector shapes would make the HTML file large.
        axes.add_collection(shapes).set(color="#8a929c", linewidth=0, rasterized=True)
    segments = np.stack([points[:-1], points[1:]], axis=1)
    path = LineCollection(
        [*segments], array=recording.parameters[:-1, parameter_index], cmap="plasma", linewidth=3
    )
    axes.add_collection(path).set_capstyle("round")
    axes.plot(*world.goal, "*", color="#1a9c6b", markersize=10)
    (left, bottom), (right, top) = np.add(scene["view"], [[-0.4], [0.4]])
    axes.set(xlim=(left, right), ylim=(bottom, top), aspect=1, title=f"World {world.name}")
    axes.set_axis_off()
    return path
