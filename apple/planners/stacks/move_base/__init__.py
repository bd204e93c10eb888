"""ROS 1's move_base, with costmap_2d, navfn and the default recoveries."""
