"""costmap_2d's layers, and the footprint and distance queries that controllers run on them."""
