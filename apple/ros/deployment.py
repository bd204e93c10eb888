"""Deployment of a policy from this package, rather than from an export."""

from apple.fields import check_instance
from apple.parameters import ParameterSpace
from apple.policies.base import ParameterPolicy
from apple.robots.robot import Robot
from apple.robots.summary import get_robot_name
from apple.runtime.client import RosOptions
from apple.runtime.deployment import run_deployment
from apple.runtime.policy_profile import PolicyProfile


def create_robot_profile(space: ParameterSpace, robot: Robot) -> PolicyProfile:
    """Return the profile for tuning ``space`` on any controller, with ``robot``'s lidar."""
    specs = [
        spec
        for spec in robot.get_parameter_specs().values()
        # Positive bounds for a negative parameter mean another controller's of the same name.
        if not spec.bounds[1] <= 0 < space.bounds.get(spec.name, spec.bounds)[0]
    ]
    return PolicyProfile(space.bounds, specs, robot.lidar.offset, robot.lidar.field_of_view)


def create_policy_profile(policy: ParameterPolicy) -> PolicyProfile:
    """Return what a policy assumes about the robot that runs it."""
    robot = policy.robot or Robot()
    controller_name = policy.controller or robot.planner.controller_name
    # The built-in Jackal's policies are generic, so they also run on other controllers.
    is_generic = not robot.is_custom and controller_name == Robot().planner.controller_name
    profile = create_robot_profile(policy.space, robot)
    profile = profile._replace(
        field_of_view=min(profile.field_of_view, policy.encoder.field_of_view),
        controller_name=policy.controller,
        required_controller_name=None if is_generic else controller_name,
    )
    if policy.robot is None:
        return profile
    return profile._replace(
        robot_name=get_robot_name(robot), inscribed_radius=robot.move_base.inscribed_radius
    )


def deploy(
    policy: ParameterPolicy, options: RosOptions | None = None, dry_run: bool = False
) -> None:
    """Run a :class:`~apple.ParameterPolicy` beside move_base until a stop signal.

    However it ends, the robot's own parameters are restored. With ``dry_run``, the values that
    would be set are printed, and nothing is changed.
    """
    options = check_instance("options", options or RosOptions(), RosOptions)
    run_deployment(policy, create_policy_profile(policy), options, dry_run)
