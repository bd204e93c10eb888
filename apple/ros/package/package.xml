<?xml version="1.0"?>
<package format="2">
  <name>apple_nav</name>
  <version>0.1.0</version>
  <description>Runs a learned parameter policy beside move_base.</description>
  <maintainer email="apple-nav@example.invalid">The APPLE developers</maintainer>
  <license>MIT</license>
  <buildtool_depend>catkin</buildtool_depend>
  <exec_depend>actionlib_msgs</exec_depend>
  <exec_depend>dynamic_reconfigure</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>rospy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
</package>
