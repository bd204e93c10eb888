"""One robot's local costmap, as a controller receives it."""

from typing import NamedTuple

from apple.kernels.jit import Array, Record, inline_kernel
from apple.planners.costmap.footprint import Footprint
from apple.planners.costmap.inflation_layer import InflatedGrid, inflate_costmap


class LocalCostmap(NamedTuple):
    """A rolling costmap in odom. ``grid`` is valid only after :func:`inflate_local_costmap`."""

    metadata: Record
    lethal_cells: Array
    footprint: Footprint
    grid: InflatedGrid


@inline_kernel
def inflate_local_costmap(costmap: LocalCostmap) -> None:
    """Rebuild ``costmap.grid``, with the distances that footprint checks need."""
    footprint = costmap.footprint
    no_static_layer = costmap.grid.squared_distances[:0]
    inflate_costmap(
        costmap.metadata,
        costmap.lethal_cells,
        no_static_layer,
        footprint.inscribed_radius,
        footprint.radius,
        costmap.grid,
    )
