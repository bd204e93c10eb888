"""move_base's ROS interface, served by the simulated navigation stack."""

import math
import types
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from apple.planners.costmap.settings import LAYER_PARAMETERS
from apple.records import GoalStatus
from apple.runtime.checks import FloatArray, InputError
from apple.runtime.parameter_spec import ParameterSpec
from apple.runtime.ros1 import system as ros
from apple.runtime.ros1.goals import create_goal_request, create_pose_message
from apple.runtime.transforms import compute_pose_matrix, get_planar_pose
from apple.sim.simulator import Simulator

_STACK_PARAMETERS = (
    *("planner_frequency", "controller_frequency", "planner_patience", "controller_patience"),
    *("conservative_reset_dist", "recovery_behavior_enabled", "clearing_rotation_allowed"),
    *("oscillation_timeout", "oscillation_distance"),
)
_REPUBLISH_PERIOD_TICKS = 5


def start_reconfigure_server(
    name: str,
    parameters: Mapping[str, tuple[Any, Any, Any]],
    callback: Callable[[Any, int], Any] = lambda config, level: config,
) -> Any:
    """Start a dynamic_reconfigure server for ``(value, minimum, maximum)`` by name.

    It needs no .cfg file. ``callback`` receives each new config and its level, and returns the
    config to apply.
    """
    values, minimums, maximums = (
        {key: row[i] for key, row in parameters.items()} for i in range(3)
    )
    descriptions = [
        {"name": key, "level": 0, "description": "", "edit_method": ""}
        | {"type": "double" if isinstance(value, float) else type(value).__name__}
        for key, value in values.items()
    ]
    group = {"name": "Default", "id": 0, "parent": 0, "type": "", "state": True, "groups": []}
    config_type = types.SimpleNamespace(
        defaults=values,
        min=minimums,
        max=maximums,
        config_description=group | {"parameters": descriptions},
    )
    published_values: dict[str, Any] = {}

    class Server(ros.Server):
        def _copy_to_parameter_server(self) -> None:
            """Copy only changed values, since each costs a round trip to the master."""
            for key in values:
                if published_values.get(key) != self.config[key]:
                    published_values[key] = self.config[key]
                    ros.set_param(self.ns + key, published_values[key])

    return Server(config_type, callback, name)


def _create_constant_entries(values: Mapping[str, Any]) -> dict[str, tuple[Any, Any, Any]]:
    return {name: (value, value, value) for name, value in values.items()}


class SimulatedMoveBase:
    """The action, parameter servers and plan topics of move_base, for a simulator's first robot.

    ``lock`` is held while the simulator steps.
    """

    def __init__(self, simulator: Simulator, lock: Any) -> None:
        self._simulator = simulator
        self._lock = lock
        self._specs = simulator.robot.get_parameter_specs()
        controller = simulator.robot.planner
        self._plan: FloatArray = np.zeros((0, 2))
        self._path_message = ros.Path()
        name = ros.resolve_name("move_base")
        stack = simulator.robot.move_base
        self._command_publisher = ros.Publisher("cmd_vel", ros.Twist, queue_size=1)
        self._current_goal_publisher = ros.Publisher(
            f"{name}/current_goal", ros.PoseStamped, queue_size=1
        )
        self._global_plan_publisher, self._controller_plan_publisher = [
            ros.Publisher(f"{name}/{topic}", ros.Path, queue_size=1, tcp_nodelay=True)
            for topic in ("NavfnROS/plan", f"{controller.controller_name}/global_plan")
        ]
        self._action_server = ros.SimpleActionServer(name, ros.MoveBaseAction, auto_start=False)
        self._action_server.start()
        self._goal_request_publisher = ros.Publisher(
            f"{name}/goal", ros.MoveBaseActionGoal, queue_size=1
        )
        ros.Subscriber("move_base_simple/goal", ros.PoseStamped, self._handle_simple_goal)
        ros.Service(f"{name}/clear_costmaps", ros.Empty, self._clear_costmaps)
        tunable_entries = {key: _get_server_entry(spec) for key, spec in self._specs.items()}
        layer_entries = {key: tunable_entries.pop(key) for key in LAYER_PARAMETERS}
        layer_entries |= _create_constant_entries({"enabled": True, "inflate_unknown": False})
        for scope in ("global", "local"):
            costmap = f"{name}/{scope}_costmap"
            uses_map_frame = scope == "global" and simulator.get_odom_origin(0)
            costmap_settings = {
                "global_frame": "map" if uses_map_frame else "odom",
                "robot_base_frame": "base_link",
                "footprint": str([list(corner) for corner in stack.footprint]),
                "footprint_padding": stack.footprint_padding,
                "resolution": getattr(stack, f"{scope}_resolution"),
            }
            for key, value in costmap_settings.items():
                ros.call_master("setParam", f"{costmap}/{key}", value)
            start_reconfigure_server(
                f"{costmap}/inflater_layer", layer_entries, self._handle_reconfigure
            )
        constant_entries = _create_constant_entries(controller.get_fixed_ros_parameters(stack))
        start_reconfigure_server(
            f"{name}/{controller.controller_name}",
            tunable_entries | constant_entries,
            self._handle_reconfigure,
        )
        planners = {
            "base_global_planner": "navfn/NavfnROS",
            "base_local_planner": controller.plugin_name,
        }
        start_reconfigure_server(
            name,
            _create_constant_entries(
                planners | {key: getattr(stack, key) for key in _STACK_PARAMETERS}
            ),
        )

    def process_cycle(self, stamp: Any) -> None:
        """After a step, update the action's goal, and publish the command, plan and feedback."""
        action_server = self._action_server
        goal_status = self._simulator.get_goal_status(0)
        if action_server.is_new_goal_available():
            self._accept_goal(action_server.accept_new_goal().target_pose)
        elif not action_server.is_active():
            return
        elif action_server.is_preempt_requested():
            self._simulator.set_goal(0, None)
            action_server.set_preempted()
        elif goal_status == GoalStatus.REACHED:
            action_server.set_succeeded(text="Goal reached.")
        elif goal_status == GoalStatus.ABORTED:
            self.abort_goal("Found no path to the goal, even after the recovery behaviours.")
        else:
            twist = ros.Twist()
            twist.linear.x, twist.linear.y, twist.angular.z = self._simulator.commands[0].tolist()
            self._command_publisher.publish(twist)
            self._publish_plan(stamp)
            position = create_pose_message("odom", self._simulator.odometry[0, :3].tolist())
            action_server.publish_feedback(ros.MoveBaseFeedback(position))

    def abort_goal(self, reason: str) -> None:
        """Abort the active goal, if any, with ``reason`` as its status text."""
        self._simulator.set_goal(0, None)
        if self._action_server.is_active():
            self._action_server.set_aborted(text=reason)

    def _handle_simple_goal(self, goal_pose: Any) -> None:
        request = create_goal_request(goal_pose)
        # At startup the goal topic is not yet connected to this action server, so call it directly.
        # The server ignores the published copy, whose goal id it already has.
        self._action_server.action_server.internal_goal_callback(request)
        self._goal_request_publisher.publish(request)

    def _accept_goal(self, goal_pose: Any) -> None:
        try:
            origins = {"odom": (0.0, 0.0)}
            if odom_origin := self._simulator.get_odom_origin(0):
                origins["map"] = odom_origin
            origin = origins.get(goal_pose.header.frame_id.lstrip("/"))
            if origin is None:
                raise InputError(
                    f"Goals must be in the frame {' or '.join(origins)}, "
                    f"not {goal_pose.header.frame_id!r}."
                )
            x, y, yaw = get_planar_pose(
                compute_pose_matrix(goal_pose.pose.position, goal_pose.pose.orientation)
            )
            self._simulator.set_goal(0, (x - origin[0], y - origin[1], yaw))
            self._current_goal_publisher.publish(goal_pose)
        except InputError as error:
            self.abort_goal(str(error))

    def _publish_plan(self, stamp: Any) -> None:
        plan = self._simulator.plan(0)
        has_changed = not np.array_equal(plan, self._plan)
        if has_changed:
            poses = [create_pose_message("odom", (x, y, 0.0)) for x, y in plan.tolist()]
            self._plan = plan
            self._path_message = ros.Path(poses=poses)
            self._path_message.header.frame_id = "odom"
            self._path_message.header.stamp = stamp
            self._global_plan_publisher.publish(self._path_message)
        if has_changed or self._simulator.cycle_counts[0] % _REPUBLISH_PERIOD_TICKS == 0:
            self._controller_plan_publisher.publish(self._path_message)

    def _clear_costmaps(self, request: Any) -> list[Any]:
        with self._lock:
            self._simulator.clear_costmaps(0)
        return []

    def _handle_reconfigure(self, config: Any, level: int) -> Any:
        with self._lock:
            for name in self._specs.keys() & config.keys():
                if not math.isfinite(config[name]):
                    config[name] = self._simulator.get_parameters([name]).item()
                self._simulator.set_parameters([name], np.array([[config[name]]]))
        return config


def _get_server_entry(spec: ParameterSpec) -> Any:
    """Return the value and bounds, as the type that dynamic_reconfigure declares."""
    return tuple(map(int if spec.role == "count" else float, (spec.default, *spec.bounds)))
