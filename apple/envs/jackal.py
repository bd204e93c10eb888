"""The single-robot environment."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium

from apple.envs.options import check_reset_options
from apple.envs.step import Step
from apple.envs.vector import JackalVectorEnv
from apple.runtime.checks import FloatArray, InputError, check_array
from apple.worlds.world import World


class JackalEnv(gymnasium.Env):
    """One robot under move_base, registered as ``apple/Jackal-v0``.

    It is :class:`JackalVectorEnv` with one robot and no automatic reset, and takes the same
    arguments, except ``autoreset_mode``.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 1}  # noqa: RUF012

    def __init__(self, worlds: Sequence[World] | str | Path | None = None, **options: Any) -> None:
        if "autoreset_mode" in options:
            raise InputError(
                "JackalEnv has no autoreset_mode. With vectorization_mode='sync' or 'async', "
                "pass it in vector_kwargs."
            )
        self.batch = JackalVectorEnv(1, worlds, **options)
        self.space = self.batch.space
        self.render_mode = self.batch.render_mode
        self.observation_space = self.batch.single_observation_space
        self.action_space = self.batch.single_action_space

    @property
    def worlds(self) -> Sequence[World]:
        """The worlds that ``info["world"]`` and ``options["world"]`` index."""
        return self.batch.worlds

    @property
    def last_step(self) -> Step | None:
        """The most recent decision period as a batch of one, for a :class:`~apple.Rater`."""
        return self.batch.last_step

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[FloatArray, dict[str, Any]]:
        """Start an episode in ``options["world"]``, an index or a name, or in a sampled world."""
        options = check_reset_options(options, ("world",))
        super().reset(seed=seed)
        self.batch.np_random = self.np_random
        states, info = self.batch.reset(options=options)
        return states[0], _unbatch_info(info)

    def step(self, action: Any) -> tuple[FloatArray, float, bool, bool, dict[str, Any]]:
        """Run one period with the parameters that the normalized ``action`` maps to."""
        action = check_array("The action", action, (len(self.space),))
        self.batch.begin(self.space.from_unit(action[None]))
        step = self.batch.finish(restart=False)
        truncated = bool(step.truncated[0])
        return (
            step.next_states[0].copy(),
            float(step.reward[0]),
            bool(step.done[0]) and not truncated,
            truncated,
            _unbatch_info(step.info),
        )

    def render(self) -> Any:
        """Return a top view, uint8 of shape ``(height, width, 3)``."""
        frames = self.batch.render()
        return frames and frames[0]

    def close(self) -> None:
        """Close the fleet."""
        self.batch.close()


def _unbatch_info(info: dict[str, Any]) -> dict[str, Any]:
    """Return the first robot's entries, without Gymnasium's masks."""
    return {key: values[0] for key, values in info.items() if not key.startswith("_")}
