"""Creates a teaching session and its run directory from a config."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from apple.configs.loader import Config, load_config
from apple.envs.fleet import SimulatedFleet
from apple.feedback.log import RatingLog
from apple.fields import check_instance
from apple.methods.offline import bind_human_rater, check_config, check_learner
from apple.methods.training.checkpoint import Checkpoint
from apple.methods.training.experiment import Experiment
from apple.methods.training.preparation import TrainingSetup, prepare_run
from apple.methods.training.runs import Run
from apple.policies.controls import FixedPolicy
from apple.policies.trained import TrainedPolicy
from apple.ros.fleet import RosFleet
from apple.runtime.checks import check_number
from apple.teach.comparison import compare_policies
from apple.teach.lesson import Lesson
from apple.teach.on_ros import RosRobot
from apple.teach.robot import LiveRobot, RealTimeRobot
from apple.teach.session import Session, check_name
from apple.teach.warm_start import WarmStart


@contextlib.contextmanager
def open_lesson(
    config: str | Config,
    out: Path,
    bindings: Sequence[str] = (),
    resume: bool = False,
    start: Path | None = None,
    *,
    name: str = "",
    speed: float = 1.0,
    make_fleet: Callable[[Experiment], RosFleet] | None = None,
) -> Iterator[tuple[Lesson, Run]]:
    """Yield a lesson and its run, ready for :func:`~apple.train`.

    Args:
        config: An APPLE config, or its name. A person replaces its rater.
        out: The run directory, which also holds the rating log.
        bindings: Additional gin bindings.
        resume: Whether to resume the session in ``out``.
        start: A run whose policy initializes a new session.
        name: The rater's name.
        speed: The ratio of simulated time to wall time.
        make_fleet: Returns a ROS robot, made with ``block=False``, to teach instead.
    """
    check_name(name)
    check_number("speed", speed, 0.1, 1000)
    config = bind_human_rater(load_config(config) if isinstance(config, str) else config)
    warm_start = WarmStart(start) if start else None
    if resume:
        RatingLog(out).close()  # Raises InputError if the run has no rating log.
        config = Config(Run(out).config)
    elif warm_start:
        config = warm_start.apply_settings(config)
    check_config(config.bind(*bindings))

    def initialize_learner(setup: TrainingSetup) -> None:
        apple_learner, _ = check_learner(setup.learner)
        if warm_start:
            warm_start.load_weights(apple_learner)

    (experiment, learner, *_), run = prepare_run(
        config, out, bindings, resume, initialize_learner, make_fleet=make_fleet
    )
    learner, rater = check_learner(learner)
    env = learner.env
    robot: LiveRobot
    if isinstance(env.fleet, RosFleet):
        robot = RosRobot(env.fleet, experiment.robot)
    else:
        env.reset(seed=0)  # Compiles the simulator, if necessary, before the server starts.
        robot = RealTimeRobot(check_instance("fleet", env.fleet, SimulatedFleet), speed)
    with contextlib.ExitStack() as stack:
        stack.callback(robot.close)
        if warm_start:
            warm_start.policy.save(out / "before")
        if resume:
            log = RatingLog(out, write=True)
        else:
            log = RatingLog.create(out, env.space, env.period, rater.levels, rater.silence)
        stack.callback(log.close)
        lesson = Lesson(learner, Session(robot, log, name))
        if not resume:
            Checkpoint(out / "checkpoint").save(lesson, [])
        initial_policy = (
            TrainedPolicy.load(out / "before") if (out / "before").is_dir() else FixedPolicy()
        )

        def compare_before_and_after() -> dict[str, Any]:
            policies = {"Before": initial_policy, "Now": learner.policy.copy_weights()}
            world = robot.world if isinstance(robot, RealTimeRobot) else experiment.load_worlds()[0]
            return compare_policies(policies, world, experiment.effective_robot, experiment.rules)

        lesson.session.run_comparison = compare_before_and_after
        lesson.session.budget = experiment.signals
        yield lesson, run
