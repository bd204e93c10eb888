"""The costmaps' limits and tunable parameters. Nothing here imports Numba."""

from apple.runtime.parameter_spec import ParameterSpec

INSCRIBED = 253
LETHAL = 254
"""The cost of a cell within the inscribed radius of an obstacle, and of the obstacle itself."""
MAX_INFLATION_CELLS = 128
MAX_EDGE_CELLS = 150
"""The longest supported footprint edge."""

INFLATION_RADIUS = ParameterSpec(
    "inflation_radius", "length", (0.0, 5.0), 0.3, owner="inflation", label="Room around obstacles"
)
COST_SCALING_FACTOR = ParameterSpec(
    "cost_scaling_factor",
    "weight",
    (0.0, 100.0),
    10.0,
    owner="inflation",
    label="Cutting it close",
    scaling="inverse_size",
)
INFLATION_SPECS = (INFLATION_RADIUS, COST_SCALING_FACTOR)
"""The parameters that a policy sets on the local and the global inflation layer together."""
LAYER_PARAMETERS = tuple(spec.name for spec in INFLATION_SPECS)
