# An SO-101 follower. The joints and frames are those of TheRobotStudio's so101_new_calib.urdf, and
# the joints are named as in LeRobot. The topics are those of follower_split.launch.py in
# so101-ros-physical-ai. Checked against those sources, not on an arm.
# With so101_ros2, give command_topic: /follower/arm_controller/joint_trajectory and gripper: gripper_command.
# Give table_height_m and tool_offset_m, or let `t2rd calibrate` measure them.
format_version: 1
name: so101
built_in_arm: so101
output: trajectory
command_topic: /follower/arm_trajectory_controller/joint_trajectory
joint_states_topic: /follower/joint_states
robot_description_topic: /follower/robot_description
base_frame: base_link
flange_frame: gripper_frame_link
joint_names: [shoulder_pan, shoulder_lift, elbow_flex, wrist_flex, wrist_roll]
speed_scale: 0.25
# Its servos hang a centimetre or two below their commands, stick, and are too weak to press hard.
max_lag_m: 0.06
contact_lag_m: 0.015
# Only a policy that grasps uses these.
gripper: parallel_gripper_command
gripper_topic: /follower/gripper_controller/gripper_cmd
gripper_force_is_set: true  # by the servo's own limit
