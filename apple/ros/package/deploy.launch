<launch>
  <arg name="run" default="$(dirname)" doc="The absolute path of the run or export."/>
  <arg name="options" default="" doc="Any options of the deploy command, such as the top speed."/>
  <arg name="wait" default="120" doc="Seconds to wait for move_base and the sensors."/>

  <node name="apple" pkg="apple_nav" type="deploy" output="screen"
        args="'$(arg run)' --wait $(arg wait) $(arg options)"/>
</launch>
