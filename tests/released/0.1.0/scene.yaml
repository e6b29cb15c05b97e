format_version: 1
table_height_m: -0.02
goal_rgb: [0.9019607843137255, 0.10196078431372549, 0.10196078431372549]
disc_radius_m: 0.04
camera_position_m: [1.05, 0.02, 0.53]
camera_looks_at_m: [0.5, 0.0, 0.07]
camera_fov_deg: 50.0
