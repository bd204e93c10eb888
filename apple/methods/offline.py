"""Learning from the logs of teaching sessions."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from apple.configs.loader import Config, load_config
from apple.configs.syntax import Reference
from apple.envs.step import Step
from apple.envs.vector import JackalVectorEnv
from apple.feedback.human import HumanRater
from apple.feedback.log import STORED_PLAN_METERS, RatingLog, open_logs
from apple.methods.apple import AppleLearner
from apple.methods.learner import Learner
from apple.methods.parked_fleet import ParkedFleet, create_status
from apple.methods.training.preparation import TrainingSetup, prepare_run
from apple.methods.training.runs import Run
from apple.policies.trained import TrainedPolicy
from apple.runtime.checks import InputError

_SIMULATED_RATER_KEYS = re.compile(r"(SimulatedRater|FeedbackDiscretizer)\.")
_ROBOT_COUNT_MESSAGE = "A person rates one robot. Set Experiment.robots = 1."
_SIGNALS_PER_ROUND = 50


def bind_human_rater(config: Config) -> Config:
    """Return an APPLE config with a :class:`~apple.HumanRater` and one robot."""
    own_bindings = {
        key: source_location
        for key, source_location in config.own.items()
        if not _SIMULATED_RATER_KEYS.match(key)
    }
    overrides = {"AppleLearner.rater": Reference("@HumanRater()"), "Experiment.robots": 1}
    return Config(config.text, own_bindings).with_overrides(overrides)


def check_config(config: Config) -> None:
    """Raise, before a run directory is created, unless ``config`` is APPLE on one robot."""
    values = config.values()
    if not values.get("Experiment.learner", "").endswith("AppleLearner"):
        raise InputError("Only APPLE learns from ratings. Use a config such as half_hour.")
    if values.get("Experiment.robots") != "1":
        raise InputError(_ROBOT_COUNT_MESSAGE)


def check_learner(learner: Learner) -> tuple[AppleLearner, HumanRater]:
    """Return ``learner`` and its rater, if it is APPLE with a human rater and one robot."""
    if not (isinstance(learner, AppleLearner) and isinstance(learner.rater, HumanRater)):
        raise InputError("A person's ratings need an AppleLearner whose rater is a HumanRater.")
    if learner.env.num_envs != 1:
        raise InputError(_ROBOT_COUNT_MESSAGE)
    return learner, learner.rater


class LoggedLearner(Learner):
    """Wraps an :class:`~apple.AppleLearner` whose decisions and ratings are stored in logs.

    Its checkpoint therefore holds only the networks.
    """

    def __init__(self, learner: Learner) -> None:
        self.learner, self.rater = check_learner(learner)
        super().__init__(learner.env, learner.seed, str(learner.device))
        self.networks = learner.networks
        self.learner.targets.holds_final_rating = True

    def freeze(self) -> TrainedPolicy:
        """Return the greedy policy."""
        return self.learner.freeze()

    def load_log(self, log: RatingLog) -> int:
        """Add a log's decisions to the replay buffer, and return the number of rated ones."""
        env = self.env
        buffer = self.learner.buffer
        _check_log_matches_env(log, env)
        ratings = log.ratings(0, self.rater.silence)
        zeros = np.zeros(1)
        for decision, rating in zip(log.decisions(), ratings, strict=False):
            if not decision.joined:
                buffer.end_episodes()
            previous, parameters = (
                np.array([[values[name] for name in env.space.names]])
                for values in (decision.previous, decision.parameters)
            )
            states = env.encoder.encode(decision.readings, env.space.to_unit(previous))
            step = Step(
                states=states,
                parameters=parameters,
                next_states=states,
                velocity=decision.readings.velocity,
                bearing=zeros,
                progress=zeros,
                status=create_status(decision.outcome),
            )
            buffer.add(step, np.array([rating]))
        buffer.end_episodes()
        return int(np.isfinite(ratings).sum())

    def collect_metrics(self) -> None:
        """Move the wrapped learner's measurements into ``notes``."""
        for name, values in self.learner.notes.items():
            self.notes.setdefault(name, []).extend(values)
        self.learner.notes = {}


class OfflineLearner(LoggedLearner):
    """Learns from logged ratings without driving. A signal is one rating's gradient steps.

    Args:
        learner: An :class:`~apple.AppleLearner` on one robot, with a :class:`~apple.HumanRater`.
            A :class:`~apple.ParkedFleet` can replace the robot.
        logs: The sessions to learn from.
    """

    def __init__(self, learner: Learner, logs: Sequence[RatingLog]) -> None:
        super().__init__(learner)
        _count_ratings(logs, self.rater.silence)
        for log in logs:
            self.load_log(log)

    def start(self) -> None:
        """Seed the sampling of batches."""
        self.learner.signals = self.signals
        self.learner.start()

    def advance(self, budget: int) -> None:
        """Take the gradient steps of up to 50 signals."""
        previous_signals = self.signals
        self.signals = min(self.signals + _SIGNALS_PER_ROUND, budget)
        self.learner.signals = self.signals
        for _ in range(
            *(int(self.learner.updates_for(n)) for n in (previous_signals, self.signals))
        ):
            self.learner.update()
        self.collect_metrics()


def prepare_from_logs(
    config: Config | None,
    paths: Sequence[Path],
    output_directory: Path,
    bindings: Sequence[str] = (),
    resume: bool = False,
) -> tuple[Learner, int, Run]:
    """Return a learner for the sessions at ``paths``, its budget, and its run.

    APPLE learns from their ratings, and APPLI and APPLD from their manual driving. The default
    ``config`` is the first session's.
    """
    with open_logs(paths) as logs:
        if config is None:
            session_directory = logs[0].path.parent
            fallback_config = load_config("half_hour").with_overrides(
                {"ParameterSpace.bounds": logs[0].bounds}
            )
            config = Config(
                ((session_directory / "run.json").is_file() and Run(session_directory).config)
                or fallback_config.text
            )
        values = config.bind(*bindings).literals()
        method = repr(values.get("Experiment.learner")).lstrip("@").split(".")[-1]
        if method in ("AppliLearner", "AppldLearner"):
            log_paths = [str(log.path.absolute()) for log in logs]
            config = config.with_overrides({f"{method}.demonstrations": log_paths})
            (experiment, learner, *_), run = prepare_run(config, output_directory, bindings, resume)
            return learner, experiment.signals, run
        check_config(bind_human_rater(config).bind(*bindings))
        levels = {log.levels for log in logs}
        silence = HumanRater(silence=values.get("HumanRater.silence")).silence
        logged_values = {
            "Experiment.feedback_period": logs[0].period,
            "Experiment.signals": _count_ratings(logs, silence),
            "HumanRater.levels": levels.pop() if len(levels) == 1 else None,
        }
        overrides = {key: value for key, value in logged_values.items() if key not in config.own}
        config = bind_human_rater(config.with_overrides(overrides))
        controller = _get_controller(logs)

        def check_logs(setup: TrainingSetup) -> None:
            for log in logs:
                _check_log_matches_env(log, check_learner(setup.learner)[0].env)

        setup, run = prepare_run(
            config,
            output_directory,
            bindings,
            resume,
            check_logs,
            make_fleet=lambda experiment: ParkedFleet(experiment.space, controller),
        )
        return OfflineLearner(setup.learner, logs), setup.experiment.signals, run


def _get_controller(logs: Sequence[RatingLog]) -> str:
    """Return the controller that the sessions' runs record, or an empty string if none does."""
    runs = [Run(log.path.parent) for log in logs if log.path.with_name("run.json").is_file()]
    names = {run.details["controller"] for run in runs if run.details.get("controller")}
    if len(names) > 1:
        raise InputError(
            f"The logs are of different controllers ({', '.join(sorted(names))}). "
            "Give the logs of one."
        )
    return next(iter(names), "")


def _count_ratings(logs: Sequence[RatingLog], silence: str | None) -> int:
    rating_count = sum(int(np.isfinite(log.ratings(0, silence)).sum()) for log in logs)
    if not rating_count:
        raise InputError("The logs hold no ratings. Rate with `apple teach` first.")
    return rating_count


def _check_log_matches_env(log: RatingLog, env: JackalVectorEnv) -> None:
    if missing := [name for name in env.space.names if name not in log.names]:
        raise InputError(f"{log.path} did not vary {missing[0]}. Remove it from the space.")
    if abs(log.period - env.period) > 1e-9:
        raise InputError(
            f"{log.path} has a decision every {log.period:g} s, not {env.period:g} s. "
            "Use logs and an Experiment.feedback_period that agree."
        )
    if env.encoder.lookahead > STORED_PLAN_METERS:
        raise InputError(
            f"Logs keep {STORED_PLAN_METERS:g} m of plan. Lower StateEncoder.lookahead."
        )
