# A Universal Robots arm under ur_robot_driver, with the controller that is active at its start.
# Checked against that source, not on an arm.
# From ROS 2 Lyrical on, that controller is joint_trajectory_controller: give its command_topic.
# Give table_height_m and tool_offset_m yourself: they have no defaults.
format_version: 1
name: ur
output: trajectory
command_topic: /scaled_joint_trajectory_controller/joint_trajectory
base_frame: base_link  # the pendant's "base" is this frame turned 180 degrees about z
flange_frame: tool0
joint_names: [shoulder_pan_joint, shoulder_lift_joint, elbow_joint, wrist_1_joint, wrist_2_joint, wrist_3_joint]
speed_scale: 0.25
# The force is used if the driver publishes it.
wrench_topic: /force_torque_sensor_broadcaster/wrench
wrench_is_optional: true
