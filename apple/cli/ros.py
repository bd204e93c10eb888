"""``apple deploy``, ``apple export`` and ``apple ros-sim``, and the options for a ROS robot."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
lazy import attrs

from apple.cli import options
from apple.runtime.checks import InputError, check_choice
from apple.runtime.client import RosOptions
from apple.runtime.flags import FLAGS, parse_flags
from apple.runtime.process import handle_stop_signals
lazy from apple.configs.loader import Config
lazy from apple.policies.loading import load_policy
lazy from apple.robots.ros1.reader import parse_robot_files
lazy from apple.ros.deployment import deploy as deploy_policy
lazy from apple.ros.export import export_policy
lazy from apple.ros.fleet import RosFleet
lazy from apple.ros.sim_robot import SimulatedRobot
lazy from apple.runtime.ros1.system import check_master

Waypoints = Annotated[
    list[str] | None,
    typer.Option(
        "--waypoint",
        metavar="X,Y",
        help="Visit these in turn; repeatable. [default: others send the goals]",
    ),
]
Policy = Annotated[
    Path,
    typer.Argument(metavar="RUN", help="A run directory, pretrained, or a YAML file of values."),
]


def add_robot_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for a ROS robot, which reach it as ``robot: RosOptions``."""

    @functools.wraps(command)
    def run_command(**values: Any) -> None:
        robot = parse_flags({name: values.pop(name) for name in FLAGS})
        command(**values, robot=robot)

    signature = inspect.signature(command)
    parameters = [x for x in signature.parameters.values() if x.name != "robot"]
    for name, (value_type, metavar, help_text) in FLAGS.items():
        hint: Any = (list[str] if value_type is list else value_type) | None
        annotation = Annotated[hint, typer.Option(metavar=metavar, help=help_text)]
        parameters.append(
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
            )
        )
    run_command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {x.name: x.annotation for x in parameters}
    return run_command


def check_ros_flag(ros: bool, robot: RosOptions, *other_options: Any) -> None:
    """Raise if options for a ROS robot were given without ``--ros``."""
    if not ros and (any(other_options) or robot != RosOptions()):
        raise InputError("Those options are for a ROS robot. Add --ros.")


@contextlib.contextmanager
def open_fleet_factory(
    robot: RosOptions, waypoints: list[str] | None, block: bool = True
) -> Iterator[Callable[[Any], Any]]:
    """Yield a function from an experiment to its ROS fleet, which is closed afterwards."""
    try:
        points = [(float(x), float(y)) for x, y in (text.split(",") for text in waypoints or ())]
    except ValueError:
        raise InputError("--waypoint takes X,Y in metres, such as 4.5,-2.") from None
    check_master()
    with handle_stop_signals(), contextlib.ExitStack() as stack:

        def create_fleet(experiment: Any) -> RosFleet:
            lidar = experiment.robot.lidar
            field_of_view = min(lidar.field_of_view, experiment.encoder.field_of_view)
            model = attrs.evolve(
                experiment.robot, lidar=attrs.evolve(lidar, field_of_view=field_of_view)
            )
            fleet = RosFleet(experiment.space, robot, points, experiment.rules, block, model)
            stack.callback(fleet.close)
            return fleet

        yield create_fleet


@add_robot_options
def deploy(
    context: typer.Context,
    run: Policy,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only print the choices; change nothing.")
    ] = False,
    *,
    robot: RosOptions,
) -> None:
    """Run a policy beside a ROS robot's move_base, until Ctrl-C."""
    _check_remappings(context)
    deploy_policy(load_policy(run), robot, dry_run)


def export(
    run: Policy,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new directory. [default: exports/RUN]")
    ] = None,
    robot_files: options.RobotFiles = None,
    controller: options.Controller = None,
    inflation_layer: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The inflation layer, for a fixed set. [default: the robot's]"
        ),
    ] = None,
) -> None:
    """Make a directory that runs a policy with Python 3.8, NumPy and rospy alone."""
    robot = parse_robot_files(robot_files, controller) if robot_files else None
    if robot:
        options.print_robot_summary(robot)
    out = export_policy(run, out or Path("exports", run.resolve().stem), inflation_layer, robot)
    print(f"Exported to {out}. Copy that directory to the robot, and run there: python3 deploy")
    if (out / "move_base.yaml").exists():
        print("Or load its move_base.yaml into move_base, after the robot's own files.")


def ros_sim(
    context: typer.Context,
    planner: Annotated[
        bool, typer.Option("--planner", help="Serve move_base too, from our own planner.")
    ] = False,
    world: Annotated[
        str | None, typer.Option(metavar="NAME", help="The world to start in. [default: the first]")
    ] = None,
    worlds: options.Worlds = None,
    robot_files: options.RobotFiles = None,
    controller: options.Controller = None,
    split: options.Split = "all",
    wall_time: Annotated[
        bool, typer.Option("--wall-time", help="Use wall time, and publish no /clock.")
    ] = False,
    speed: Annotated[float, typer.Option(metavar="X", help="Times real time, at most.")] = 1.0,
    lockstep: Annotated[
        bool, typer.Option("--lockstep", help="Let each step wait for the planner's command.")
    ] = False,
    seed: options.Seed = None,
    bindings: options.Bindings = None,
    ideal: options.Ideal = False,
    rates: options.Rates = None,
) -> None:
    """Run the simulator as a ROS robot, until Ctrl-C."""
    _check_remappings(context)
    check_master()
    lines = options.build_experiment_bindings(
        bindings,
        robot_files,
        controller,
        seed=seed,
        worlds=worlds,
        split=split,
        ideal=ideal,
        rates=rates,
    )
    experiment = Config().bind(*lines).experiment()
    options.print_robot_summary(experiment.effective_robot)
    loaded_worlds = experiment.load_worlds()
    names = [x.name for x in loaded_worlds]
    first_index = 0 if world is None else names.index(check_choice("world", world, names))
    with contextlib.suppress(KeyboardInterrupt), handle_stop_signals():
        SimulatedRobot(
            loaded_worlds[first_index:] + loaded_worlds[:first_index],
            experiment.effective_robot,
            experiment.rules,
            seed=experiment.seed,
            planner=planner,
            wall_time=wall_time,
            speed=speed,
            lockstep=lockstep,
        ).run()


def _check_remappings(context: typer.Context) -> None:
    for argument in context.args:
        if ":=" not in argument:
            raise InputError(f"Unexpected argument {argument!r}. Remove it.")
