"""The APPLE paper's parameter space and library, for TrajectoryPlannerROS on a Jackal."""

PAPER_BOUNDS = {
    "max_vel_x": (0.2, 2.0),
    "max_vel_theta": (0.314, 3.14),
    "vx_samples": (4, 20),
    "vtheta_samples": (4, 60),
    "occdist_scale": (0.05, 1.0),
    "path_distance_bias": (0.1, 1.5),
    "goal_distance_bias": (0.1, 2.0),
    "inflation_radius": (0.01, 0.5),
}
PAPER_SETS = {
    name: dict(zip(PAPER_BOUNDS, values, strict=True))
    for name, values in {
        "default": (0.50, 1.57, 6, 20, 0.10, 0.75, 1.00, 0.30),
        "curve": (0.26, 2.00, 13, 44, 0.57, 0.76, 0.94, 0.02),
        "narrow corridor": (0.22, 0.87, 13, 31, 0.30, 0.36, 0.71, 0.30),
        "open space": (1.91, 1.70, 10, 47, 0.08, 0.71, 0.35, 0.23),
        "narrow entrance": (0.72, 0.73, 19, 59, 0.62, 1.00, 0.32, 0.24),
    }.items()
}
FITTED_EXTRA_BOUNDS = {"sim_time": (0.5, 2.0)}
"""Ours, not the paper's: added when a space is fitted to another robot. If trajectories span only a
few cells, as a slow robot's often do, no other parameter helps."""
