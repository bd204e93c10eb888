"""The learner that trains on a live teaching session."""

import collections
import time
from typing import Any

import numpy as np

from apple.envs.step import Step
from apple.envs.vector import JackalVectorEnv
from apple.feedback.log import STORED_PLAN_METERS
from apple.methods.imitation.demonstrations import serialize_moment
from apple.methods.learner import Learner
from apple.methods.offline import LoggedLearner
from apple.records import Outcome
from apple.runtime.checks import FloatArray
from apple.teach.session import Session

EPISODE_END_DELAY_SECONDS = 2.0
"""The delay before the next episode, so that a late press is credited to the one that ended."""
_IDLE_SECONDS = 0.02
_MANUAL_SAMPLE_SECONDS = 0.1
"""The interval between recorded samples of manual driving."""
_PRE_TAKEOVER_DECISION_COUNT = 10
"""The number of decisions whose scans are stored with a takeover, to fill imitation's costmaps."""


class Lesson(LoggedLearner):
    """Trains a learner on the ratings of a live session. :func:`~apple.train` runs it.

    The learner's rounds run unchanged while a client is present. Between rounds, the lesson idles
    during pauses, records manual driving, and synchronizes the buffer's ratings with the log.

    Args:
        learner: An :class:`~apple.AppleLearner` on one robot, with a :class:`~apple.HumanRater`.
        session: The session, which holds the robot and the log.
    """

    env: _LoggingEnv

    def __init__(self, learner: Learner, session: Session) -> None:
        super().__init__(learner)
        self.session = session
        self.rater.log = session.log
        self.env = learner.env = _LoggingEnv(self)
        self._pending_moments: collections.deque[Any] = collections.deque(
            maxlen=_PRE_TAKEOVER_DECISION_COUNT
        )
        self._is_recording_driving = False

    def start(self) -> None:
        """Resume from the log, which may contain more ratings than the checkpoint."""
        if not self.learner.buffer.count:
            self.signals = self.learner.signals = self.load_log(self.session.log)
        self.learner.start()
        self.session.publish_ratings(self.signals, include_progress=True)

    def advance(self, budget: int) -> None:
        """Teach for one period, record one sample of manual driving, or idle, by mode."""
        session = self.session
        robot = self.session.robot
        if session.failure:
            raise session.failure
        session.budget = budget
        mode = robot.controls.mode
        is_teaching = mode == "teaching" and not robot.problem
        if not is_teaching and session.is_accepting_ratings:
            self._interrupt_teaching()
        if is_teaching:
            self._pending_moments.append((*robot.moment(), Outcome.RUNNING))
            self._teach_period(budget)
        elif mode == "wheel":
            self._record_driving()
        else:
            robot.idle(_IDLE_SECONDS)
        if not is_teaching and robot.status().outcome[0] != Outcome.RUNNING:
            self.env.end_episode()
            self._pending_moments.clear()
            self._is_recording_driving = False
        self._is_recording_driving &= mode == "wheel"
        if is_teaching or session.has_revised_ratings:
            self._sync_ratings()

    def finish(self) -> None:
        """Stop the robot permanently, and publish the final progress."""
        self.session.robot.controls.done = True
        self.session.publish_ratings(self.signals, include_progress=True)

    def _teach_period(self, budget: int) -> None:
        buffer = self.learner.buffer
        self.env.update_readings()
        self.learner.advance(budget)
        self.collect_metrics()
        if buffer.outcomes[(buffer.count - 1) % buffer.capacity] != Outcome.RUNNING:
            self._pending_moments.clear()

    def _interrupt_teaching(self) -> None:
        session = self.session
        controls = self.session.robot.controls
        session.is_accepting_ratings = False
        self.learner.buffer.end_episodes()
        if controls.mode == "away":
            # Absence is detected only after a timeout. Periods within it must not count as good.
            session.log.unwatch(controls.last_seen_time)
            session.has_revised_ratings = True

    def _record_driving(self) -> None:
        robot = self.session.robot
        log = self.session.log
        time.sleep(_MANUAL_SAMPLE_SECONDS / robot.speed)
        outcome = int(robot.status().outcome[0])
        moment, constants = robot.moment()
        self._pending_moments.append((moment._replace(command=robot.command()), constants, outcome))
        while self._pending_moments:
            log.add_driving(
                serialize_moment(*self._pending_moments.popleft()),
                first=not self._is_recording_driving,
            )
            self._is_recording_driving = True
        self.session.manual_seconds += _MANUAL_SAMPLE_SECONDS

    def _sync_ratings(self) -> None:
        """Update the buffer's ratings: the last two, or all of them after an undo."""
        session = self.session
        buffer = self.learner.buffer
        is_full_sync = session.has_revised_ratings
        session.has_revised_ratings = False
        first_index = max(buffer.oldest_index, 0 if is_full_sync else buffer.count - 2)
        rows = np.arange(first_index, buffer.count) % buffer.capacity
        ratings = session.log.ratings(first_index)
        added_signal_count = np.isfinite(ratings).sum() - np.isfinite(buffer.values[rows]).sum()
        buffer.values[rows] = ratings
        self.signals = self.learner.signals = self.learner.signals + int(added_signal_count)
        session.publish_ratings(self.signals, is_full_sync or buffer.count % 10 == 0)


class _LoggingEnv(JackalVectorEnv):
    """Logs each decision when it is made, so that it is stored before any press that rates it."""

    def __init__(self, lesson: Lesson) -> None:
        self._session = lesson.session
        self._model = lesson.learner.model
        self._robot = lesson.session.robot
        env = lesson.env
        super().__init__(fleet=self._robot, encoder=env.encoder, period=env.period, robot=env.robot)
        self.worlds = env.worlds

    def update_readings(self) -> None:
        """Read the sensors, and encode the state for the next decision."""
        self._readings = self._robot.sense(STORED_PLAN_METERS)
        self._previous_parameters = self._robot.planner.read()
        self.states = self.encoder.encode(
            self._readings, self.space.to_unit(self._previous_parameters)
        )

    def begin(self, parameters: FloatArray) -> None:
        super().begin(parameters)
        session = self._session
        applied_parameters = self._parameters
        expected = float(
            self._model.predict(self.states, self.space.snap(applied_parameters)).clip(0, 1)[0]
        )
        session.log.add_decision(
            self._readings,
            self._previous_parameters[0],
            applied_parameters[0],
            joined=session.is_accepting_ratings,
            world=self._robot.scene.get("name", ""),
            expected=expected,
        )
        session.is_accepting_ratings = True
        session.publish_message(
            "decision", parameters=applied_parameters[0].round(3).tolist(), expected=expected
        )

    def finish(self, restart: bool = True) -> Step:
        step = super().finish(restart=False)
        self._session.log.end_decision(
            watched=self._robot.controls.mode == "teaching" and bool(self._robot.valid()[0]),
            speed=float(step.velocity[0, 0]),
            outcome=int(step.status.outcome[0]),
            seconds=float(step.status.time[0]),
        )
        if step.done[0]:
            self.end_episode()
        return step

    def end_episode(self) -> None:
        """Wait for ``EPISODE_END_DELAY_SECONDS``, then begin the next episode."""
        time.sleep(EPISODE_END_DELAY_SECONDS / self._robot.speed)
        self.restart([0])
