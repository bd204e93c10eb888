"""The base of APPLE and APPLR: gradient steps on a replay buffer, while the robots drive."""

import abc

from apple.envs.step import Step
from apple.envs.vector import JackalVectorEnv
from apple.methods.learner import Learner
from apple.methods.replay_buffer import ReplayBuffer
from apple.policies.learning import FeedbackPolicy
from apple.policies.td3 import TD3Policy
from apple.runtime.checks import FloatArray, check_integer, check_number


class OffPolicyLearner(Learner):
    """Accumulates pending gradient steps, and runs them during the next period.

    The arguments are described under :class:`~apple.AppleLearner`.
    """

    buffer: ReplayBuffer

    def __init__(
        self,
        env: JackalVectorEnv,
        batch_size: int,
        updates_per_signal: float,
        capacity: int,
        seed: int,
        device: str,
    ) -> None:
        super().__init__(env, seed, device)
        name = type(self).__name__
        self.batch_size = check_integer(f"{name}.batch_size", batch_size, 1, 100_000)
        self.updates_per_signal = check_number(
            f"{name}.updates_per_signal", updates_per_signal, 1e-6, 1000
        )
        self.buffer = ReplayBuffer(self.env, capacity)
        self._pending_updates = 0.0

    @abc.abstractmethod
    def update(self) -> None:
        """Take one gradient step on a batch from the replay buffer."""

    def _register_policy(self, policy: FeedbackPolicy | TD3Policy) -> None:
        policy.encoder = self.env.encoder
        policy.period = self.env.period
        policy.robot = self.env.robot
        policy.controller = self.env.controller
        self.networks["policy"] = policy

    def _drive_period(self, parameters: FloatArray) -> Step:
        self.env.begin(parameters)
        while self._pending_updates >= 1:
            self._pending_updates -= 1
            self.update()
        step = self.env.finish()
        self.note_episodes(step.status)
        return step
