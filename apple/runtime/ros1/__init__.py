"""The client for ROS 1 move_base."""
