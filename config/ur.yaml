# A Universal Robots arm under ur_robot_driver, with the controller that is active at its start.
# Checked against that source, not on an arm.
# From ROS 2 Lyrical on, that controller is joint_trajectory_controller: give its command_topic.
# Give table_height_m and tool_offset_m, or let `t2rd calibrate` measure them.
format_version: 1
name: ur
built_in_arm: ur5e  # the link lengths in robot_description show any other model
output: trajectory
command_topic: /scaled_joint_trajectory_controller/joint_trajectory
base_frame: base_link  # the pendant's "base" is this frame turned 180 degrees about z
flange_frame: tool0
joint_names: [shoulder_pan_joint, shoulder_lift_joint, elbow_joint, wrist_1_joint, wrist_2_joint, wrist_3_joint]
speed_scale: 0.25
# The force is used if the driver publishes it.
wrench_topic: /force_torque_sensor_broadcaster/wrench
wrench_is_optional: true
# Only a policy that grasps uses these. They are for a Robotiq 2F-85 under ros2_robotiq_gripper, whose
# fingers close along tool0's x axis. On Humble, give gripper: gripper_command.
gripper: parallel_gripper_command
gripper_topic: /robotiq_gripper_controller/gripper_cmd
