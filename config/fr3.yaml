# A Franka FR3 under franka_ros2, with the trajectory controller that franka_fr3_moveit_config starts.
# Checked against that source, not on an arm.
# Give table_height_m and tool_offset_m, or let `t2rd calibrate` measure them.
format_version: 1
name: franka_fr3
built_in_arm: panda
output: trajectory
command_topic: /fr3_arm_controller/joint_trajectory
# Not /joint_states: that is a 30 Hz republication, which goes on after the driver has died.
joint_states_topic: /franka/joint_states
base_frame: fr3_link0
flange_frame: fr3_link8
joint_names: [fr3_joint1, fr3_joint2, fr3_joint3, fr3_joint4, fr3_joint5, fr3_joint6, fr3_joint7]
speed_scale: 0.25
# The force is used if the driver publishes it.
wrench_topic: /franka_robot_state_broadcaster/external_wrench_in_base_frame
wrench_is_optional: true
# Only a policy that grasps uses these.
gripper: franka
gripper_topic: /franka_gripper
gripper_joint: fr3_finger_joint1
gripper_states_topic: /franka_gripper/joint_states
