"""Studies: a grid of runs, trained, evaluated and reported."""
