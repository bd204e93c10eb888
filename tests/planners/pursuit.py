"""A user's controller, importable from other processes through PYTHONPATH."""

import gin
import numpy as np

import apple


@gin.register
class Pursuit(apple.BatchController):
    def __init__(self, lookahead_index=24):
        self.lookahead_index = lookahead_index

    def get_parameter_specs(self):
        return (
            apple.ParameterSpec("speed", "linear_speed", (0.1, 1.5), 0.3, label="Cruise speed"),
            apple.ParameterSpec("gain", "weight", (0.5, 4.0), 2.0),
        )

    def compute_velocity_commands(self, inputs, parameters):
        speed, gain = parameters.T
        x, y = inputs.plans[:, self.lookahead_index].T
        bearing = np.arctan2(y, x)
        return np.column_stack([speed * np.cos(bearing).clip(0), 0 * speed, gain * bearing])
