# What each method lays over the preset. choices.yaml explains the rules.
rules:
  # Under the papers' protocol, each has its published augmentation and losses.
  - when: {protocol: papers, method: sac}
    set: {shift_px: 0}
  - when: {protocol: papers, method: [bit, pieg, trp, soda, svea, sgqn]}
    set: {overlay_probability: 1}
  - when: {protocol: papers, method: [soda, svea, sgqn], world: cell}
    set: {overlay_probability: 0}
  - when: {protocol: papers, method: tlda}
    set: {overlay_probability: 0}
  - when: {protocol: papers, method: spd}
    set: {strong_augmentation: spd}
  - when: {protocol: papers, method: bit}
    set: {normalised_losses: false}
  - when: {protocol: papers, method: sgqn, world: [benchmark, gym]}
    set: {sgqn_quantile: 0.9, sgqn_weight: 0.5}
  - when: {protocol: papers, method: sgqn, task: cartpole-swingup}
    set: {sgqn_quantile: 0.98}

  # Losses that are strong enough to remove the style would stall SAC if they ran beside it. So
  # T2RD has them in a second phase, once SAC has learned the task.
  - when: {method: t2rd, protocol: pixels}
    set: &two_phases
      distil_share: 0.5
      map_consistency_weight: 1
      auxiliary_batch_size: 32
      auxiliary_learning_rate: 0.002
  - when: {method: t2rd, protocol: pixels}
    set:
      distil_share: 0.45
      destyling_weight: 4
      distil_muon_rate: 0.025
      action_consistency_weight: 0.02
      hidden_share: 0.25
  - when: {method: t2rd, protocol: pixels, task: reach, camera: fixed}
    set: {encoder: spatial_softmax, backdrop: true, action_consistency_weight: 0.2}
  # Hobby servos have wrong zeros, so the hand leans although the joints say that it is upright.
  - when: {method: t2rd, protocol: pixels, task: reach, camera: fixed, robot: so101}
    set: {hand_tilt_deg: 10}
  # With an upright hand alone, a policy tells the tool's place from the wrist, far above it.
  # To find the fingertips of a tilted one takes more time and a larger image.
  - when: &tilted {method: t2rd, protocol: pixels, task: reach, camera: fixed, preset: thorough}
    set: {hand_tilt_deg: 15, distil_share: 0.6}
  - when: *tilted
    unless: {device: cuda}
    set: {image_size_px: 96, shift_px: 8, checkpoint_every_s: 300}
  - when: {method: t2rd, protocol: pixels, task: peg}
    set: {distil_share: 0.35}
  - when: {method: t2rd, protocol: pixels, device: cuda}
    set: {auxiliary_batch_size: 256, swap_share: 0.75, strong_share: 0.125, overlay_probability: 1}
  - when: {method: t2rd, protocol: papers, preset: thorough}
    set: {<<: *two_phases, distil_share: 0.6}
  - when: {method: t2rd, protocol: papers, preset: thorough, task: peg}
    set: {distil_share: 0.3}
  - when: {method: t2rd, protocol: papers, preset: thorough, world: [benchmark, gym]}
    set: {distil_share: 0.44, consistency_weight: 4}
  - when: {method: t2rd, protocol: papers, preset: thorough, world: benchmark}
    set: {distil_muon_rate: 0.01, action_consistency_weight: 0.05}
  - when: {method: t2rd, protocol: papers, preset: thorough, task: cartpole-swingup}
    set: {distil_share: 0.5}
  - when: {method: t2rd, protocol: papers, preset: thorough, task: finger-spin}
    # Its rhythm of flicks breaks down with small errors in the action.
    set: {distil_share: 0.18, distil_clean_share: 0.2, action_consistency_weight: 0.3}
  - when: {method: t2rd, preset: thorough, world: benchmark, device: cuda}
    set: {auxiliary_batch_size: 128}

  # Where T2RD has two phases, SVEA gets the same start and the same augmentations.
  - when: {method: svea, protocol: pixels}
    set: {clean_share: 0.55, overlay_probability: 0.5}
  - when: {method: svea, protocol: pixels, task: peg}
    set: {clean_share: 0.65}
  - when: {method: svea, protocol: papers, preset: thorough}
    set: {clean_share: 0.4, overlay_probability: 0.5}
  - when: {method: svea, protocol: papers, preset: thorough, task: peg}
    set: {clean_share: 0.7}
  - when: {method: svea, protocol: papers, preset: thorough, world: [benchmark, gym]}
    set: {clean_share: 0.56}
  - when: {method: svea, protocol: papers, preset: thorough, task: cartpole-swingup}
    set: {clean_share: 0.5}
  - when: {method: svea, protocol: papers, preset: thorough, task: finger-spin}
    set: {clean_share: 0.82}

  - when: {method: dagger}
    set:
      steps: 14000
      image_size_px: 96  # at which the wrist camera's detector is pretrained
      proprio: true
      paired: false
      near_start_share: 0.6
      goal_cover: 0  # nothing may lie on a fixture or in a bowl
      warmup_steps: 64
      updates_per_step: 0.125
      auxiliary_batch_size: 8
      pose_batch_size: 16
      replay_capacity: 3000
      replay_newest_share: 0.8
      muon_learning_rate: 0.006
      keypoint_learning_rate: 0.002
      validation_episodes: 0
      keep: last
  - when: {method: dagger, preset: thorough}
    set: {steps: 90000}
