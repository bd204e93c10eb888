"""The interface to a navigation stack, which each ROS version implements."""

from __future__ import annotations

import dataclasses
import re
from typing import TYPE_CHECKING, Any, Mapping, NamedTuple, Protocol, Sequence

from .checks import InputError, check_number

if TYPE_CHECKING:
    from .encoder import Readings

_ROS_NAME_FIELDS = ("move_base", "scan", "odom", "plan", "base_frame", "manual_topic")


class RosError(InputError):
    """A ROS node, topic or service is missing or does not respond. A retry may succeed."""


@dataclasses.dataclass(frozen=True)
class RosOptions:
    """The ROS names of a robot, and the limits on a policy. Omitted names are discovered.

    Args:
        move_base: The move_base node, such as ``/robot1/move_base``.
        scan: The ``sensor_msgs/LaserScan`` topic.
        odom: The ``nav_msgs/Odometry`` topic.
        plan: The ``nav_msgs/Path`` topic of the global plan.
        base_frame: The robot's own frame.
        manual_topic: A multiplexer input for teleoperation, with priority over move_base.
        max_speed: The speed limit in m/s, above or below the robot's own.
        max_turn_rate: The turn rate limit in rad/s, above or below the robot's own.
        allow: For other speeds and accelerations, a value to which the safe range is extended.
        lidar_offset: Metres from the robot's centre forward to the lidar that the policy was
            trained with; by default, that of the policy's robot.
        planner: The only local planner on which the policy may run; by default, derived from it.
        stale_after: Wall seconds without sensor data after which the policy is suspended.
        timeout: Wall seconds that a parameter server may take to respond.
        wait: Wall seconds to wait at start-up for missing nodes and topics.
    """

    move_base: str | None = None
    scan: str | None = None
    odom: str | None = None
    plan: str | None = None
    base_frame: str | None = None
    manual_topic: str | None = None
    max_speed: float | None = None
    max_turn_rate: float | None = None
    allow: Mapping[str, float] = dataclasses.field(default_factory=dict)
    lidar_offset: float | None = None
    planner: str | None = None
    stale_after: float = 1.0
    timeout: float = 2.0
    wait: float = 10.0

    def __post_init__(self) -> None:
        for name in _ROS_NAME_FIELDS:
            value = getattr(self, name)
            if value is not None and not re.fullmatch(r"/?[A-Za-z]\w*(/\w+)*", str(value)):
                raise InputError(f"{name} must be a ROS name such as /robot1/name, not {value!r}.")
        for name in ("max_speed", "max_turn_rate"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), 0.01, 20.0)
        for name in ("stale_after", "timeout", "wait"):
            check_number(name, getattr(self, name), 0.05, 1e5)
        if self.lidar_offset is not None:
            check_number("lidar_offset", self.lidar_offset, -2.0, 2.0)
        if not isinstance(self.allow, Mapping):
            raise InputError("allow must be a dictionary from parameter names to numbers.")
        for name, value in self.allow.items():
            check_number(f"allow[{name!r}]", value)


class ServerDescription(NamedTuple):
    """One server of parameters that can be changed at run time."""

    name: str
    bounds: Mapping[str, tuple[float, float]]
    """The range of each numeric parameter; ints for an integer parameter."""
    resolution: float | None = None
    """For an inflation layer, its costmap's cell size in metres, if known."""


class StackDescription(NamedTuple):
    """The running navigation stack."""

    controller_name: str
    servers: Sequence[ServerDescription]
    """The controller's server, then those of the inflation layers."""
    inscribed_radius: float | None = None
    """Metres from the robot's centre to the nearest edge of its padded footprint, if known."""


class GoalStatus(NamedTuple):
    """The state of one goal."""

    is_running: bool
    has_succeeded: bool
    was_aborted: bool


class ParameterClient(Protocol):
    """Access to a stack's parameters. Each method raises :class:`RosError` on failure."""

    @property
    def stack_name(self) -> str:
        """The name of the stack's node."""

    def connect(self) -> StackDescription:
        """Discover the parameter servers."""

    def check_connection(self) -> None:
        """Raise if the stack has exited or changed its controller since :meth:`connect`."""

    def disconnect(self) -> None:
        """Close the connections to the parameter servers."""

    def get_parameters(self, server_name: str) -> dict[str, float]:
        """Return a server's current numeric values. This needs no :meth:`connect`."""

    def set_parameters(self, server_name: str, values: Mapping[str, float]) -> dict[str, float]:
        """Set ``values`` in one request, and return all of the server's resulting values."""

    def pop_overwritten_values(self, server_name: str) -> dict[str, float]:
        """Return values that another client set between a read and a write of this client."""

    def get_startup_parameters(self, server_name: str) -> dict[str, Any]:
        """Return the values that a server would load at its next start."""

    def set_startup_parameters(self, server_name: str, values: Mapping[str, float]) -> None:
        """Change the values that a server loads at its next start."""

    def read_backup(self) -> str | None:
        """Return the stored backup, which outlives this process and the stack."""

    def write_backup(self, text: str | None) -> None:
        """Store the backup, or delete it if ``text`` is ``None``."""

    def get_process_address(self) -> str:
        """Return an identifier of this process for :meth:`is_process_alive`."""

    def is_process_alive(self, address: str) -> bool:
        """Return whether a process exists, even if it is suspended."""

    def get_constructor_arguments(self) -> list[Any]:
        """Return JSON values with which the watchdog process constructs an equivalent client."""


class NavigationClient(Protocol):
    """Access to a robot. Poses are in the global costmap's frame, in metres and radians."""

    @property
    def parameters(self) -> ParameterClient:
        """The stack's parameters."""

    def open_sensors(self) -> None:
        """Subscribe to the sensors; raise :class:`RosError` until they have delivered data."""

    def get_sensor_error(self) -> str:
        """Return why the sensor data is unusable, or an empty string."""

    def get_blind_sector_warning(self) -> str:
        """Return what the lidar misses of the policy's field of view, or an empty string."""

    def wait_for_scan(self, timeout_seconds: float) -> bool:
        """Return whether a new scan arrived since the last call, or within the timeout."""

    def get_scan_stamp(self) -> float:
        """Return the latest scan's time stamp in ROS seconds."""

    def get_readings(self, lookahead: float) -> Readings:
        """Return the latest readings as a batch of one, with ``lookahead`` metres of plan."""

    def get_pose(self) -> tuple[float, float, float]:
        """Return the robot's ``(x, y, yaw)``."""

    def is_colliding(self) -> bool:
        """Return whether the robot reports a collision."""

    def has_plan(self) -> bool:
        """Return whether there is a global plan for the active goal."""

    def get_active_goal_id(self) -> str:
        """Return the ID of the goal that the stack is driving to, or an empty string."""

    def get_goal_status(self, goal_id: str) -> GoalStatus | None:
        """Return a goal's status, or ``None`` if the stack does not list it."""

    def enable_commands(self) -> None:
        """Create the endpoints for goals, collisions and velocity commands."""

    def get_goal_position(self) -> tuple[float, float] | None:
        """Return the latest goal's ``(x, y)``, whichever node sent it, if known."""

    def send_goal(self, pose: Sequence[float] | None = None) -> str:
        """Send ``(x, y, yaw)``, by default the latest goal again; return its ID, if it is sent."""

    def cancel_goal(self, goal_id: str) -> None:
        """Cancel one goal. An empty ID is ignored."""

    def publish_velocity(self, speed: float, turn_rate: float) -> None:
        """Publish a teleoperation command in m/s and rad/s."""

    def publish_choice(self, text: str) -> None:
        """Publish one decision of the policy, as JSON."""

    def reset_simulation(self) -> bool:
        """Return a simulated robot to its start; return ``False`` for any other robot."""

    def get_time(self) -> float:
        """Return ROS time in seconds."""

    def is_shutdown(self) -> bool:
        """Return whether this node has been shut down."""

    def add_shutdown_callback(self, callback: Any) -> None:
        """Call ``callback()`` before this node shuts down."""

    def close(self) -> None:
        """Close all subscriptions and publications."""
