# T2RD's Figure 13: the ablations' test curves.
format_version: 1
tasks: [finger-spin, cartpole-swingup]
seeds: [0, 1, 2, 3, 4]
settings:
  preset: paper
  test_looks: [train, video_hard]
methods: [t2rd]
variants:
  t2rd without consistency: {consistency_weight: 0}
  t2rd without reconstruction: {reconstruction_weight: 0}
  t2rd without dynamics: {dynamics_weight: 0}
  t2rd baseline:
    consistency_weight: 0
    reconstruction_weight: 0
    dynamics_weight: 0
    augmented_critic_share: 1
    augmented_targets: true
