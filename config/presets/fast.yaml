# The default preset, which learns in minutes on a CPU. choices.yaml explains the rules.
# With keypoints, whatever is not set here has its field's default, which `--help-all` shows.
rules:
  # The lens of a RealSense D435 or D415. The policy also learns the environments' wider one.
  - when: {world: cell, learner: [privileged_sac, dagger], camera: fixed, lens: unset}
    set: &usual_lens {scene: {camera_fov_deg: 42.0}, fov_wider_deg: 8}
  - when: {protocol: pixels, camera: fixed, lens: unset}
    set: *usual_lens

  - when: {task: [reach, peg], learner: privileged_sac, camera: fixed}
    set: {in_metres: true}
  # The encoder knows these already. At a higher rate it would forget what else a real bench has.
  - when: {task: [reach, peg], learner: privileged_sac, camera: fixed, things: built-in}
    set: {pretrained_rate_share: 0.03}
  # With keypoints. Only these two tasks' experts are known to be worth imitating.
  - when: {task: reach, learner: [privileged_sac, dagger]}
    set: {imitation_weight: 30, near_start_share: 0.5, shifts_goal: true}
  # In metres the actor has little left to learn, and every camera looks the same to it.
  - when: {task: reach, learner: privileged_sac, camera: fixed, preset: fast}
    set:
      steps: 1700
      warmup_steps: 250
      updates_per_step: 0.7  # a step draws three images, which takes far longer than an update
      training_episode_steps: 25
      validation_episodes: 0
  # An encoder that knows the arm and the disc has little to learn, and its images cost the most.
  - when: {task: reach, learner: privileged_sac, camera: fixed, preset: fast, things: built-in}
    set: {steps: 1500, updates_per_step: 0.8, auxiliary_batch_size: 10, pose_batch_size: 8}
  - when: {task: peg, learner: [privileged_sac, dagger]}
    set:
      steps: 20000
      discount: 0.95
      updates_per_step: 0.5
      batch_size: 192
      auxiliary_every: 3
      auxiliary_batch_size: 18
      pose_batch_size: 16
      replay_capacity: 7000
      impact_cost: 1
      shifts_goal: true
      # The reward alone would have the peg dive for the box and slide in over the rim.
      imitation_weight: 150
      offset_weight: 15
      # With more exploration noise, the policy learns to hover above the box instead of inserting.
      imitate_exploring: true
      initial_temperature: 0.1
      target_entropy: -2.2

  # Without keypoints, every method gets the same small agent.
  - unless: {world: cell, learner: [privileged_sac, dagger]}
    set:
      image_size_px: 32
      shift_px: 1
      discount: 0.8
      return_steps: 3
      batch_size: 64
      auxiliary_batch_size: 64
      updates_per_step: 0.5
      replay_capacity: 30000
      final_learning_rate_share: 0.1
      tlda_grid: 6
  - when: {task: peg, learner: pixel_sac}
    set: {steps: 40000, replay_capacity: 50000, discount: 0.9}

  # The critics learn the task quickest from plain images, and the styled ones are held to those.
  - when: {protocol: pixels}
    set:
      steps: 22000
      updates_per_step: 0.375
      # The rest of a whole episode shows only the tool standing at the goal.
      training_episode_steps: 30
      near_start_share: 0.5  # random actions seldom find the goal from afar
      image_size_px: 48
      encoder_layers: 4
      replay_capacity: 50000
      validation_episodes: 0
      keep: last
      next_action_encoder: target
      plain_episodes: true
      strong_share: 0
      swap_share: 0.2
      nominal_share: 0.4
      # A run has only a thousand camera poses, and a tilted camera is mostly a shifted image.
      shift_px: 4
  - when: {task: reach, protocol: pixels}
    set: {training_episode_steps: 20}
  - when: {task: peg, protocol: pixels}
    set:
      steps: 80000
      training_episode_steps: 40
      impact_cost: 2  # or the peg dives for the box, and slides in over the rim
      impact_free_share: 0.2
      lines_up_first: true  # even with a higher cost, SAC passes close to the rim
      proprio: true  # one camera cannot tell a peg that is higher from one that is further away
      discount: 0.92
  # On a GPU, a larger image, network and batch take no longer.
  - when: {protocol: pixels, device: cuda}
    set:
      steps: 240000
      envs: 12
      image_size_px: 64
      encoder_layers: 5
      encoder_channels: 48
      hidden_size: 256
      batch_size: 256
      updates_per_step: 0.125
      warmup_steps: 1000
      replay_capacity: 150000
      checkpoint_every_s: 150
      compile: never

  # Tasks with long episodes.
  - when: {world: [benchmark, gym]}
    set:
      steps: 28000
      envs: 4
      learning_rate: 0.002
      discount: 0.97
      updates_per_step: 1
      warmup_steps: 1000
      replay_capacity: 100000
      initial_temperature: 0.1
      test_episodes: 10
  - when: {world: gym}
    set: {image_size_px: 48, updates_per_step: 0.5}
  - when: {task: "gym:FetchReach*"}
    set:
      steps: 32000
      envs: 8
      discount: 0.7
      return_steps: 1
      training_episode_steps: 10
      auxiliary_every: 8
      auxiliary_batch_size: 32
      initial_temperature: 0.02
      test_episodes: 200
