# The arm of sim_node. Its topics are relative, so the launch keeps them under /t2rd_sim.
format_version: 1
name: franka_panda
output: twist
command_topic: arm/twist
base_frame: panda_link0
flange_frame: panda_link8
joint_names: [panda_joint1, panda_joint2, panda_joint3, panda_joint4, panda_joint5, panda_joint6, panda_joint7]
gripper: position
gripper_topic: gripper/commands
gripper_force_is_set: true
wrench_topic: wrench
wrench_is_optional: true
speed_scale: 1.0
max_lag_m: 0.06  # at full speed a healthy arm trails further than at a quarter of it
# sim_node rebuilds the policy's cell, so table_height_m and tool_offset_m are the policy's own.
# So are the name, the frames and the joints, where it was trained with --robot.
