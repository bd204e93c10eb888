"""base_local_planner's TrajectoryPlannerROS."""
