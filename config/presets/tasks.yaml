# What a task and a protocol mean, in every preset. choices.yaml explains the rules.
rules:
  # Domain randomisation.
  - when: {world: cell, protocol: [deployment, pixels]}
    set:
      camera_shift_m: 0.06
      camera_tilt_deg: 6
      camera_roll_deg: 3
      fov_error_deg: 2
      wrist_shift_m: 0.015
      wrist_tilt_deg: 3
      exposure_stops: 0.6
      white_balance: 0.15
      blur_px: 0.9
      noise_levels: 5
      light_tilt_deg: 60
      shadow_share: 0.15
      arm_shade: 0.4
      goal_shade: 0.2
      clutter: 4
      tone_curve: 0.5
      soft_shadow: 0.5
      highlights: 0.6
      arm_finish: 0.2
      attachments: 5
      dull_share: 0.35
      look_alikes: 3
      goal_cover: 0.4
      delay_s: 0.2
      speed_error: 0.25
      lag_s: 0.08
  # How the bench is built. Only a policy with keypoints can measure it.
  - when: {task: [peg, insert], learner: [privileged_sac, dagger]}
    set: {table_error_m: 0.011, tool_error_m: 0.01}
  - when: {task: pick, learner: [privileged_sac, dagger]}
    set: {table_error_m: 0.008, object_size_error: 0.27, finger_error_m: 0.002}
  # A bracket holds a camera closer to its place than a tripod, and more would put it in the hand.
  - when: {world: cell, protocol: [deployment, pixels], camera: wrist}
    set: {camera_shift_m: 0.025}

  # Every run but those with the keypoint encoder starts from a small agent on plain convolutions.
  - unless: {world: cell, preset: [fast, thorough], learner: [privileged_sac, dagger]}
    set:
      encoder: small
      stored_features: false
      keypoint_weight: 0
      offset_weight: 0
      muon_learning_rate: 0
      actor_every: 2
      learning_rate: 0.001
      validate_every: 2000
      validation_episodes: 40
  - when: {learner: pixel_sac}
    set: {critic_input: mu}

  # Training in one look leaves no other look to validate on.
  - unless: {world: cell, protocol: [deployment, pixels]}
    set: {paired: false, validation_episodes: 0, keep: last, test_episodes: 30}
  - when: {world: cell, protocol: papers}
    set: {look: plain, test_looks: [plain, test1, test2, test3, test4]}

  - when: {world: gym}
    set: {frames: 3, look: own, test_looks: [own]}
  # Its usual view is from 2.5 m away, where nothing shows how far off the floating goal is.
  - when: {task: "gym:FetchReach*"}
    set: {gym_camera: external_camera_0, frames: 1, reward_scale: 10}
  - when: {task: "gym:FetchReach*", learner: privileged_sac}
    set: {offset_weight: 5}

  # The papers' action repeats. TRP's horizon is a fifth of an episode.
  - when: {world: benchmark}
    set:
      frames: 3
      look: train
      test_looks: [train, color_easy, color_hard, video_easy, video_hard]
      action_repeat: 4
      trp_horizon: 50
  - when: {task: finger-spin}
    set: {action_repeat: 2, trp_horizon: 100}
  - when: {task: cartpole-swingup}
    set: {action_repeat: 8, trp_horizon: 25}

  # SPD's setting, with moving distractors in training.
  - when: {look: ["simple_distractor*", "natural_video*"]}
    set: {action_repeat: 2, trp_horizon: 100, strong_augmentation: spd}
  - when: {look: simple_distractor}
    set: {test_looks: [simple_distractor, natural_video]}
  - when: {look: simple_distractor_color}
    set: {test_looks: [simple_distractor_color, natural_video_color]}
  - when: {look: natural_video}
    set: {test_looks: [natural_video]}
  - when: {look: natural_video_color}
    set: {test_looks: [natural_video_color]}
