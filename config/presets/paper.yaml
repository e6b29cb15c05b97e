# The papers' own agent and scale, which needs a GPU. choices.yaml explains the rules.
rules:
  - set:
      steps: 500000
      envs: 1
      checkpoint_every_s: 1800
      test_every: 10000
      image_size_px: 100
      crop_px: 84
      shift_px: 0
      encoder: paper
      encoder_layers: 11
      mu_size: 100
      hidden_size: 1024
      layer_norm: false
      discount: 0.99
      batch_size: 128
      updates_per_step: 1
      warmup_steps: 1000
      replay_capacity: 500000
      final_learning_rate_share: 1
      initial_temperature: 0.1
      temperature_learning_rate: 0.0001
      critic_target_rate: 0.01
      auxiliary_batch_size: 256
      reconstruction_weight: 100
      predictor: true
      ema_rate: 0.005
  - when: {world: [benchmark, gym]}
    set: {auxiliary_batch_size: 128}

  # SPD's agent, which is also every method's in SPD's setting.
  - when: &distractors {look: ["simple_distractor*", "natural_video*"]}
    set: {test_every: 5000, test_episodes: 10}
  - when: *distractors
    set: &spd_agent
      encoder_layers: 4
      mu_size: 50
      hidden_size: 256
      replay_capacity: 100000
      encoder_target_rate: 0.01
  - when: {method: spd}
    set: {<<: *spd_agent, auxiliary_every: 1, auxiliary_learning_rate: 0.001}

  # Each method's published sizes and rates.
  - when: {method: [sac, drq, svea, tlda, pieg, sgqn, spd, trp]}
    set: &shifted {image_size_px: 84, crop_px: 0, shift_px: 4}
  - when: {<<: *distractors, method: bit}
    set: *shifted
  - when: {method: [pad, curl]}
    set: {auxiliary_batch_size: 128, auxiliary_learning_rate: 0.001}
  - when: {method: curl}
    set: {auxiliary_every: 1}
  - when: {method: soda}
    set: {auxiliary_batch_size: 256}
  - when: {method: tlda}
    set: {encoder_layers: 4, mu_size: 50}
  - when: {method: pieg}
    set: {mu_size: 256, learning_rate: 0.0001, batch_size: 256, return_steps: 3}
  - when: {method: sgqn}
    set: {auxiliary_batch_size: 128}
  - when: {method: trp}
    set: {batch_size: 256, auxiliary_batch_size: 256}
