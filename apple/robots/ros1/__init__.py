"""Reading a ROS 1 robot's move_base files, and writing a tuned file for it."""
