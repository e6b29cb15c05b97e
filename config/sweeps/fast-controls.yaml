# Reach without T2RD's losses, and without domain randomisation of its looks as well.
format_version: 1
settings:
  steps: 16000
  validation_episodes: 40
  # The deployment preset of T2RD 0.1, with which the results in the docs were measured.
  drawing: 1
  scene: {}
  keypoint_network: hourglass
  near_start_share: 0
  image_size_px: 48
  encoder_channels: 24
  updates_per_step: 0.25
  replay_capacity: 30000
  replay_newest_share: 0.75
  auxiliary_every: 1
  auxiliary_batch_size: 32
  validate_every: 2000
  camera_shift_m: 0.045
  camera_tilt_deg: 4.5
  blur_px: 0.7
  noise_levels: 6
  fov_wider_deg: 0
  tone_curve: 0
  soft_shadow: 0
  highlights: 0
  arm_finish: 0
  attachments: 0
  dull_share: 0
  look_alikes: 0
  goal_cover: 0
variants:
  sac: {method: sac}
  sac on plain: {method: sac, look: plain, paired: false}
