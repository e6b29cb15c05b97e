# A Franka Panda, with the names of the early franka_ros2 and its franka_moveit_config. Today's
# franka_ros2 drives only the FR3 (preset fr3), so a Panda needs that old driver or a community one:
# check both topics against yours. Not tried on an arm.
# Give table_height_m and tool_offset_m, or let `t2rd calibrate` measure them.
format_version: 1
name: franka_panda
built_in_arm: panda
output: trajectory
command_topic: /panda_arm_controller/joint_trajectory
# Not /joint_states: that is a 30 Hz republication, which goes on after the driver has died.
joint_states_topic: /franka/joint_states
base_frame: panda_link0
flange_frame: panda_link8
joint_names: [panda_joint1, panda_joint2, panda_joint3, panda_joint4, panda_joint5, panda_joint6, panda_joint7]
speed_scale: 0.25
# The force is used if the driver publishes it.
wrench_topic: /franka_robot_state_broadcaster/external_wrench_in_base_frame
wrench_is_optional: true
# Only a policy that grasps uses these. Check the name of your gripper's node.
gripper: franka
gripper_topic: /franka_gripper
gripper_joint: panda_finger_joint1
gripper_states_topic: /franka_gripper/joint_states
