format_version: 1
preset: franka
table_height_m: -0.02
tool_offset_m: [0, 0, 0.1034]
speed_scale: 0.5
