# A run takes up to two hours of one core.
# It is laid over fast.yaml; choices.yaml explains the rules.
extends: fast
rules:
  - when: {world: cell, learner: [privileged_sac, dagger]}
    set: {steps: 32000, validate_every: 2000}
  - when: {task: peg, learner: privileged_sac}
    set: {steps: 80000}

  - when: {protocol: pixels}
    unless: {device: cuda}
    set: {steps: 96000}
  - when: {protocol: pixels, task: peg}
    unless: {device: cuda}
    set: {steps: 160000}
  - when: {protocol: pixels, device: cuda}
    set: {steps: 720000}

  - when: {protocol: [papers, deployment]}
    unless: {world: cell, learner: [privileged_sac, dagger]}
    set: {image_size_px: 48, encoder_layers: 4, next_action_encoder: target}
  - when: {world: cell, learner: pixel_sac, protocol: [papers, deployment]}
    set: {steps: 20000, replay_capacity: 50000, paste_share: 0.6}
  - when: {task: peg, learner: pixel_sac, protocol: [papers, deployment]}
    set: {steps: 40000, near_start_share: 0.5}
  - when: {world: cell, protocol: papers}
    set: {test_looks: [plain, table1, table2, table3, table4]}

  - when: {world: [benchmark, gym]}
    set:
      steps: 32000
      overlay_slide_px: 1.5
      overlay_bars: 40
      paste_share: 0.8
      paste_margin_levels: 80
  - when: {task: cartpole-swingup}
    set: {steps: 56000}
  # Its reward comes only from a hard flick, which random actions find if they are held.
  - when: {task: finger-spin}
    set:
      steps: 200000
      updates_per_step: 0.5
      exploration_hold_steps: 5
      warmup_steps: 5000
      # With a longer horizon, SAC settles on one hard flick and a long wait.
      discount: 0.8
      return_steps: 1
      learning_rate: 0.001
      temperature_learning_rate: 0.0003
  - when: {world: benchmark, device: cuda}
    set:
      steps: 200000
      image_size_px: 84
      shift_px: 4
      overlay_slide_px: 3
      encoder_layers: 5
      hidden_size: 256
      batch_size: 256
      learning_rate: 0.001
      updates_per_step: 0.25
      checkpoint_every_s: 150
      compile: never
