# What each departure of `fast` from the paper buys: short runs on reach, with one taken back.
format_version: 1
tasks: [reach]
seeds: [0]
settings:
  steps: 6000
  validation_episodes: 0
  test_episodes: 100
variants:
  fast: {}
  no T2RD losses: {method: sac}
  no offset: {offset_weight: 0}
  no variation:
    camera_shift_m: 0
    camera_tilt_deg: 0
    camera_roll_deg: 0
    fov_error_deg: 0
    fov_wider_deg: 0
    exposure_stops: 0
    white_balance: 0
    blur_px: 0
    noise_levels: 0
    light_tilt_deg: 0
    shadow_share: 0
    arm_shade: 0
    goal_shade: 0
    clutter: 0
    tone_curve: 0
    soft_shadow: 0
    highlights: 0
    arm_finish: 0
    attachments: 0
    dull_share: 0
    look_alikes: 0
    goal_cover: 0
    delay_s: 0
    speed_error: 0
    lag_s: 0
  paper's views: {look: plain, paired: false}
  paper's T2RD: {predictor: true, reconstruction_weight: 100, ema_rate: 0.005}
  paper's SAC:
    discount: 0.99
    initial_temperature: 0.1
    temperature_learning_rate: 0.0001
    learning_rate: 0.001
    critic_target_rate: 0.01
    layer_norm: false
    actor_every: 2
    batch_size: 128
    warmup_steps: 1000
    final_learning_rate_share: 1
  no Muon: {muon_learning_rate: 0}
  critics on mu: {critic_input: mu}
  critics on mu, no delay: {critic_input: mu, delay_s: 0, lag_s: 0}
  no stored features: &on_pictures {stored_features: false, batch_size: 32}
  no keypoints: &no_keypoints {<<: *on_pictures, encoder: small, keypoint_weight: 0}
  no labels: {<<: *no_keypoints, critic_input: mu, offset_weight: 0}
