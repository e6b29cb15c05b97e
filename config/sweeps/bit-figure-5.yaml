# BiT's Figure 5a: the ablations' test curves.
format_version: 1
tasks: [cartpole-swingup]
seeds: [0, 1, 2]
settings:
  preset: paper
  test_looks: [train, video_easy]
methods: [bit]
variants:
  bit without forward: {method: bit, forward_weight: 0}
  bit without backward: {method: bit, backward_weight: 0}
  bit without action: {method: bit, action_weight: 0}
  bit action only: {method: bit, forward_weight: 0, backward_weight: 0}
  bit baseline:
    method: bit
    action_weight: 0
    forward_weight: 0
    backward_weight: 0
    augmented_critic_share: 1
    augmented_targets: true
