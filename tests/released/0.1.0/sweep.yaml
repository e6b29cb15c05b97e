format_version: 1
tasks: [reach]
seeds: [0]
settings:
  device: cpu
  cores: 1
  steps: 120
  envs: 2
  warmup-steps: 60
  replay_capacity: 200
  image_size_px: 16
  encoder_channels: 8
  mu_size: 8
  hidden_size: 16
  batch_size: 8
  auxiliary_batch_size: 4
  test_episodes: 2
  validation_episodes: 1
variants:
  default: {}
  pixels: {method: t2rd, protocol: papers}
