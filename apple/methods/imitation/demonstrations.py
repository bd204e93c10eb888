"""Recordings of manual driving, in simulation or on a robot.

APPLI and APPLD accept them instead of their simulated teleoperator: ``AppliLearner(env,
demonstrations=[...])``, or the path of a directory of saved ones.
"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import numpy as np

from apple.feedback.log import FILE_NAME, RatingLog, open_logs
from apple.fields import check_instance, define_array, define_choice, define_field
from apple.files import check_schema, read_arrays, translate_decode_errors, write_arrays
from apple.records import Outcome
from apple.runtime.checks import BoolArray, FloatArray, InputError, check_array
from apple.sim.simulator import Simulator

FORMAT = 1
_STALL_SPEED = 0.1
"""A takeover from a planner that was slower than this, in m/s, follows a failure."""
_PRE_COLLISION_SECONDS = 1.0
"""The duration of manual driving that is discarded before a collision."""
_PLAN_LENGTH_METERS = 10.0
_ARRAYS_SCHEMA = dict.fromkeys(
    ("times", "odometry", "ranges", "angles", "commands", "goal?", "plans?"), np.ndarray
)
_SAMPLE_SCHEMA = dict.fromkeys(
    ("time", "odometry", "ranges", "command?", "plan?", "angles", "goal?", "outcome"), np.ndarray
)
"""One sample of manual driving in a rating log."""


class Moment(NamedTuple):
    """One row of a :class:`Demonstration`, whose fields give the units and frames."""

    time: float
    """The timestamp in seconds."""
    odometry: Sequence[float]
    """``(x, y, heading, v, w)``."""
    ranges: FloatArray
    """The scan, in metres."""
    command: Sequence[float] | None = None
    """The person's ``(v, w)``; ``None`` while the planner still drives."""
    plan: FloatArray | None = None
    """The global plan in odom, shape ``(points, 2)``, if it was recorded."""

    @classmethod
    def of(cls, simulator: Simulator, robot: int, command: Sequence[float] | None = None) -> Moment:
        """Return what a simulated robot senses now, with the command that is about to be given."""
        time = float(simulator.cycle_counts[robot] * simulator.period)
        plan = None
        if simulator.worlds[simulator.world_indices[robot]].map:  # Scans omit the static map.
            point_count = int(2 * _PLAN_LENGTH_METERS / simulator.global_resolution)
            plan = simulator.get_pruned_plan(robot)[:point_count]
        odometry = tuple(simulator.odometry[robot].tolist())
        return cls(time, odometry, simulator.ranges[robot].copy(), command, plan)


def _convert_to_float32(name: str, value: Any) -> FloatArray:
    try:
        return np.array(value, np.float32)
    except TypeError, ValueError:
        raise InputError(f"{name} must be a table of numbers.") from None


def _create_optional_array_field(*shape: int | None) -> Any:
    return define_field(lambda name, x: x if x is None else check_array(name, x, shape), None)


@attrs.frozen(kw_only=True, eq=False)
class Demonstration:
    """One segment of manual driving, ideally at 5 to 20 Hz (metres, seconds, radians).

    *Odom* is any frame that is fixed to the ground. Either ``goal`` or ``plans`` is required.
    """

    kind: str = define_choice("whole", "failure", "slow")
    """Either a ``whole`` run for APPLD, or an intervention for APPLI after a ``failure``
    (type A) or because the planner was ``slow`` (type B)."""
    times: FloatArray = define_array(None)
    """Ascending, shape ``(n,)``."""
    odometry: FloatArray = define_array(None, 5)
    """Rows of x, y and heading in odom, then the measured v and w."""
    ranges: FloatArray = define_field(_convert_to_float32)
    """Shape ``(n, beams)``. Infinity or NaN for a beam without a return."""
    angles: FloatArray = define_array(None)
    """The direction of each beam in the robot's frame, ascending within -pi to pi."""
    commands: FloatArray = define_field(_convert_to_float32)
    """Rows of the person's v and w; NaN before the takeover, when scans only fill the costmaps."""
    goal: FloatArray | None = _create_optional_array_field(2)
    """The navigation goal, in odom. Imitation then plans from the recorded scans."""
    plans: FloatArray | None = _create_optional_array_field(None, None, 2)
    """The global plan at each row, in odom, shape ``(n, points, 2)``. At least 5 m, or up to
    the goal. A short plan repeats its end. If given, imitation follows these instead."""

    def __attrs_post_init__(self) -> None:
        row_count = len(self.times)
        shapes = {"odometry": (5,), "ranges": self.angles.shape, "commands": (2,)}
        for name, row in shapes.items():
            if (shape := getattr(self, name).shape) != (row_count, *row):
                raise InputError(
                    f"Demonstration.{name} needs shape {(row_count, *row)}, not {shape}."
                )
        if self.plans is None and self.goal is None:
            raise InputError("A Demonstration needs the goal or the global plans. Give one.")
        if self.plans is not None and (len(self.plans) != row_count or not self.plans.size):
            raise InputError(f"Demonstration.plans needs a plan for each of the {row_count} rows.")
        if (np.diff(self.times) <= 0).any():
            raise InputError("Demonstration.times must ascend. Drop repeated rows.")
        angle_increments = np.diff(self.angles)
        if (
            not len(angle_increments)
            or angle_increments.min() <= 0
            or abs(self.angles).max() > math.pi + 1e-3
        ):
            raise InputError("Demonstration.angles must be two or more, ascending from -pi to pi.")
        if self.driven.sum() < 2:
            raise InputError("A Demonstration needs the person's command in at least two rows.")

    @property
    def driven(self) -> BoolArray:
        """The rows in which the person drove."""
        return np.asarray(np.isfinite(self.commands).all(axis=1))

    @classmethod
    def of(
        cls, moments: Sequence[Moment], angles: FloatArray, kind: str, goal: Any = None
    ) -> Demonstration:
        """Join moments. Their plans are kept if each has one."""
        plans = [m.plan for m in moments if m.plan is not None and len(m.plan)]
        max_length = max(map(len, plans), default=0)
        padded_plans = [
            np.pad(plan, ((0, max_length - len(plan)), (0, 0)), "edge") for plan in plans
        ]
        return cls(
            kind=kind,
            times=np.array([m.time for m in moments]),
            odometry=np.array([m.odometry for m in moments]).reshape(-1, 5),
            ranges=[m.ranges for m in moments],  # type: ignore[arg-type]
            angles=angles,
            commands=np.array([(np.nan,) * 2 if m.command is None else m.command for m in moments]),
            goal=goal,
            plans=np.array(padded_plans) if len(plans) == len(moments) else None,
        )

    @classmethod
    def simulated(
        cls, moments: Sequence[Moment], simulator: Simulator, robot: int, kind: str
    ) -> Demonstration:
        """Join moments of a simulated robot's current episode."""
        return cls.of(moments, simulator.robot.lidar.angles, kind, simulator.get_goal(robot))

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the fields that are arrays."""
        values = {
            "times": self.times,
            "odometry": self.odometry,
            "ranges": self.ranges,
            "angles": self.angles,
            "commands": self.commands,
            "goal": self.goal,
            "plans": self.plans,
        }
        return {key: np.ascontiguousarray(x) for key, x in values.items() if x is not None}

    def save(self, path: str | Path) -> None:
        """Write one file, whose name should end in ``.safetensors``."""
        write_arrays(Path(path).expanduser(), self.arrays(), FORMAT, kind=self.kind)

    @classmethod
    def load(cls, path: str | Path) -> Demonstration:
        """Read a file written by :meth:`save`."""
        arrays, metadata = read_arrays(Path(path).expanduser(), FORMAT)
        with translate_decode_errors(f"The demonstration {path}"):
            return cls(kind=metadata["kind"], **check_schema("arrays", arrays, _ARRAYS_SCHEMA))


def load_demonstrations(
    source: str | Path | Sequence[Demonstration | str | Path],
) -> list[Demonstration]:
    """Return the demonstrations at a path, or in a list of demonstrations and paths.

    A path is one saved demonstration, a directory of them, or a teaching session or its log.
    """
    if not isinstance(source, str | Path):
        if not isinstance(source, Sequence) or not source:
            raise InputError(
                "demonstrations must be a path, or a list of at least one Demonstration."
            )
        demonstrations = [x for item in source for x in _load_source(item)]
    else:
        demonstrations = _load_source(source)
    if not demonstrations:
        raise InputError("The logs hold no manual driving. Drive manually in `apple teach` first.")
    return demonstrations


def _load_source(source: Demonstration | str | Path) -> list[Demonstration]:
    if not isinstance(source, str | Path):
        return [check_instance("Each demonstration", source, Demonstration)]
    path = Path(source).expanduser()
    if path.suffix == ".sqlite" or (path / FILE_NAME).is_file():
        with open_logs([path]) as (log,):
            return read_logged_demonstrations(log)
    files = [path] if path.is_file() else sorted(path.glob("[!.]*.safetensors"))
    if not files:
        raise InputError(f"There are no demonstrations at {path}. Give a directory or file.")
    return [Demonstration.load(file) for file in files]


def serialize_moment(
    moment: Moment, constants: dict[str, Any], outcome: int
) -> dict[str, np.ndarray]:
    """Return the arrays for :meth:`RatingLog.add_driving`, by the keys of ``_SAMPLE_SCHEMA``."""
    values = {
        "time": moment.time,
        "odometry": moment.odometry,
        "ranges": moment.ranges,
        "command": moment.command,
        "plan": moment.plan,
        "angles": constants["angles"],
        "goal": constants.get("goal"),
        "outcome": outcome,
    }
    return {key: np.asarray(value) for key, value in values.items() if value is not None}


def _deserialize_moment(sample: Mapping[str, Any]) -> Moment:
    return Moment(
        time=float(sample["time"]),
        odometry=sample["odometry"],
        ranges=sample["ranges"],
        command=sample.get("command"),
        plan=sample.get("plan"),
    )


def read_logged_demonstrations(log: RatingLog) -> list[Demonstration]:
    """Return a session's manual driving segments, without the idle samples at either end.

    A segment that follows autonomous driving is a takeover: of kind ``failure`` if the speed was
    below ``_STALL_SPEED``, otherwise ``slow``. Any other segment is ``whole``.
    """
    demonstrations = []
    for rows in log.turns():
        with translate_decode_errors(str(log.path)):
            check_schema("driving", rows, [_SAMPLE_SCHEMA])
        last_sample = rows[-1]
        end_time = last_sample["time"] - _PRE_COLLISION_SECONDS * (
            last_sample["outcome"] == Outcome.COLLIDED
        )
        # A slow sensor may repeat a timestamp.
        samples_by_time = {float(row["time"]): row for row in rows if row["time"] <= end_time}
        moments = [_deserialize_moment(samples_by_time[time]) for time in sorted(samples_by_time)]
        driven_indices = [
            i for i, m in enumerate(moments) if m.command is not None and np.any(m.command)
        ]
        if len(driven_indices) < 2:
            continue
        planner_speeds = [abs(m.odometry[3]) for m in moments if m.command is None]
        if not planner_speeds:
            kind = "whole"
        else:
            kind = "failure" if np.mean(planner_speeds[-4:]) < _STALL_SPEED else "slow"
        lead_in_moments = [moment._replace(command=None) for moment in moments[: driven_indices[0]]]
        moments = lead_in_moments + moments[driven_indices[0] : driven_indices[-1] + 1]
        # Without a navigation goal, the final position is the goal.
        goal = last_sample.get("goal", last_sample["odometry"][:2])
        demonstrations.append(Demonstration.of(moments, last_sample["angles"], kind, goal))
    return demonstrations
