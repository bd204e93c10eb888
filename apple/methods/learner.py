"""The interface of every method."""

import abc
import annotationlib
import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import nn

from apple.envs.fleet import Status
from apple.envs.vector import JackalVectorEnv
from apple.methods.replay_buffer import ReplayBuffer
from apple.policies.trained import TrainedPolicy
from apple.predictors.networks import Arrays, check_device
from apple.predictors.serialization import restore_module, serialize_module
from apple.runtime.checks import InputError, check_integer


def _unwrap_env(env: Any) -> Any:
    """Remove the wrappers of ``gymnasium.make``, which only check calls, and refuse all others."""
    while type(env) in (gymnasium.wrappers.OrderEnforcing, gymnasium.wrappers.PassiveEnvChecker):
        env = env.env
    if getattr(env, "unwrapped", env) is not env:
        raise InputError(
            f"env is wrapped in {type(env).__name__}, which would have no effect: learners do not "
            "call step(). Pass env.unwrapped, and use its encoder, space and rules, or a rater."
        )
    return getattr(env, "batch", env)


def fork_torch_rng(device: torch.device) -> contextlib.AbstractContextManager[None]:
    """Return a context that restores the global generators that a learner on ``device`` seeds."""
    if device.type == "cpu":
        return torch.random.fork_rng(devices=[])
    device_indices = range(torch.get_device_module(device).device_count())
    return torch.random.fork_rng(device_indices, device_type=device.type)


def _scope_constructor(constructor: Callable[..., None]) -> Callable[..., None]:
    """Give a learner a ``_constructor_scope``, which exits when its outermost constructor does."""

    @functools.wraps(constructor)
    def construct(self: Learner, *args: Any, **kwargs: Any) -> None:
        if "_constructor_scope" in vars(self):
            constructor(self, *args, **kwargs)
            return
        with contextlib.ExitStack() as self._constructor_scope:
            constructor(self, *args, **kwargs)
        del self._constructor_scope

    # gin reads signatures without following __wrapped__.
    construct.__signature__ = inspect.signature(  # type: ignore[attr-defined]
        constructor, annotation_format=annotationlib.Format.FORWARDREF
    )
    return construct


class Learner(abc.ABC):
    """A method that turns experience in an environment into a policy, in short rounds.

    Args:
        env: The training environment. A :class:`~apple.JackalEnv` works too.
        seed: Seeds the episodes, the weights and the exploration.
        device: The torch device.
    """

    buffer: ReplayBuffer | None = None
    _constructor_scope: contextlib.ExitStack

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.__init__ = _scope_constructor(cls.__init__)  # type: ignore[method-assign]

    def __init__(self, env: JackalVectorEnv, seed: int = 0, device: str = "cpu") -> None:
        env = _unwrap_env(env)
        if not isinstance(env, JackalVectorEnv):
            raise InputError(f"env must be a JackalVectorEnv or a JackalEnv, not {env!r}.")
        self.env = env
        self.seed = check_integer("seed", seed, 0, 2**32)
        self.device = check_device(device)
        self.signals = 0
        """The consumed budget, in ratings, or in steps for a method without a rater."""
        self.networks = nn.ModuleDict()
        """The modules that are checkpointed, with their optimizers."""
        self.notes: dict[str, list[Any]] = {}
        """Measurements since the last row of metrics, which stores the mean of each."""
        # The subclass's constructor initializes its weights from the seeded global generator.
        self._constructor_scope.enter_context(fork_torch_rng(self.device))
        self._reseed()

    @abc.abstractmethod
    def advance(self, budget: int) -> None:
        """Run one round of driving and learning. ``signals`` must not exceed ``budget``."""

    @abc.abstractmethod
    def freeze(self) -> TrainedPolicy:
        """Return the policy as it is now. A run also calls this before :meth:`start`."""

    def get_untrained_reason(self) -> str | None:
        """Return why :meth:`freeze` has no result to save yet, or ``None`` if it has one."""
        return None

    def start(self) -> None:
        """Start new episodes, at the start of training or when it is resumed.

        It seeds torch's global generator, which :func:`~apple.train` restores afterwards.
        """
        self._reseed()
        self.env.reset(seed=int(self.rng.integers(2**63)))
        if self.buffer is not None:
            self.buffer.end_episodes()

    def note(self, **values: Any) -> None:
        """Record measurements for the metrics."""
        for name, value in values.items():
            self.notes.setdefault(name, []).append(value)

    def note_episodes(self, status: Status) -> None:
        """Record the episodes that have just ended."""
        for robot_index in np.flatnonzero(status.outcome):
            self.note(outcome=status.outcome[robot_index], score=status.score[robot_index])

    def snapshot(self) -> Arrays:
        """Return the checkpoint's arrays, which exclude ``signals`` and the buffer."""
        return serialize_module(self.networks)

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Undo :meth:`snapshot`."""
        restore_module(self.networks, arrays)

    def _reseed(self) -> None:
        self.rng = np.random.default_rng([self.seed, self.signals])
        torch_seed = int(self.rng.integers(2**63))
        if self.device.type == "cpu":  # torch.manual_seed would seed the accelerators too.
            torch.default_generator.manual_seed(torch_seed)
        else:
            torch.manual_seed(torch_seed)
