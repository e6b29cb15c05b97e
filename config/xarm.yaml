# A UFACTORY xArm 7 under xarm_ros2, with its trajectory controller. Do not start xarm_moveit_servo.
# Checked against that source, not on an arm. On an xArm 6, leave out joint7 and use xarm6_traj_controller.
# Give table_height_m and tool_offset_m yourself: they have no defaults.
format_version: 1
name: xarm
output: trajectory
command_topic: /xarm7_traj_controller/joint_trajectory
# Not /joint_states: that is a 10 Hz republication, which goes on after the driver has died.
joint_states_topic: /xarm/joint_states
base_frame: link_base
flange_frame: link_eef
joint_names: [joint1, joint2, joint3, joint4, joint5, joint6, joint7]
speed_scale: 0.25
