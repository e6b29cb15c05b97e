# A UFACTORY xArm 7 under xarm_ros2, through the MoveIt Servo of xarm_moveit_servo.
# Checked against that source, not on an arm. On an xArm 6, leave out joint7.
# Give table_height_m and tool_offset_m yourself: they have no defaults.
format_version: 1
name: xarm
output: twist
command_topic: /servo_server/delta_twist_cmds
base_frame: link_base
flange_frame: link_eef
joint_names: [joint1, joint2, joint3, joint4, joint5, joint6, joint7]
speed_scale: 0.25
