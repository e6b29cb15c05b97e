# A UFACTORY xArm 7 under xarm_ros2, with its trajectory controller. Do not start xarm_moveit_servo.
# Checked against that source, not on an arm. On an xArm 6, leave out joint7 and use xarm6_traj_controller.
# Give table_height_m and tool_offset_m, or let `t2rd calibrate` measure them.
format_version: 1
name: xarm
output: trajectory
command_topic: /xarm7_traj_controller/joint_trajectory
# Not /joint_states: that is a 10 Hz republication, which goes on after the driver has died.
# A driver from before March 2025 publishes it at only 5 Hz, unless started with report_type:=dev.
joint_states_topic: /xarm/joint_states
base_frame: link_base
flange_frame: link_eef
joint_names: [joint1, joint2, joint3, joint4, joint5, joint6, joint7]
speed_scale: 0.25
# The force is used if the driver publishes it.
wrench_topic: /xarm/uf_ftsensor_ext_states
wrench_is_optional: true
# Only a policy that grasps uses these. They are for the xArm's own gripper (add_gripper:=true).
gripper: gripper_command
gripper_topic: /xarm_gripper/gripper_action
gripper_joint: drive_joint
gripper_reports_at_rest: false
