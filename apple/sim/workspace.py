"""Each thread's temporary memory for scans and collision checks."""

from typing import NamedTuple

import numpy as np

from apple.kernels.beams import BEAM_LANES, allocate_targets
from apple.kernels.jit import Array

_MAX_TREE_DEPTH = 8


class ThreadWorkspace(NamedTuple):
    """Buffers for traversing an obstacle tree. Nothing in them outlives a control cycle."""

    group_stack: Array
    """Groups still to visit: rows of block, minimum distance, and first and last beam block."""
    nearby_shapes: Array
    """Columns of ``ObstacleTree.table`` near the robot, as rows, in the world frame."""
    targets: Array

    @classmethod
    def build(cls, max_shape_count: int) -> ThreadWorkspace:
        """Allocate for worlds of up to ``max_shape_count`` shapes."""
        return cls(
            np.zeros((_MAX_TREE_DEPTH * BEAM_LANES, 4), np.float32),
            np.zeros((max_shape_count, 5)),
            allocate_targets(),
        )
