"""Gaussian noise for kernels: a shared table, indexed by a generator that each robot owns."""

import numpy as np

from apple.kernels.jit import Array, Record, as_unsigned_index, inline_kernel
from apple.kernels.memory import create_record_type

GENERATOR = create_record_type(ints="state")
"""One random stream. A new consumer needs a stream of its own, or every seeded result shifts."""
_TABLE_SIZE = 1 << 14


def create_noise_table(max_slice_length: int) -> Array:
    """Return standard normal float32 values, with room for a slice from any drawn index."""
    table = np.random.default_rng(0).standard_normal(_TABLE_SIZE + max_slice_length, np.float32)
    return (table - table.mean()) / table.std()


@inline_kernel
def draw_noise_index(generator: Record) -> int:
    """Advance a linear congruential generator (Knuth's MMIX); return an index into the table."""
    multiplier = np.uint64(6364136223846793005)
    increment = np.uint64(1442695040888963407)
    generator.state = np.uint64(generator.state) * multiplier + increment
    return (generator.state >> 40) & (_TABLE_SIZE - 1)


@inline_kernel
def draw_normal(generator: Record, noise_table: Array) -> float:
    """Return one standard normal value."""
    return noise_table[as_unsigned_index(draw_noise_index(generator))]
