# T2RD's and BiT's ablations on reach. Given the folder of fast-methods, it reuses the full models.
format_version: 1
tasks: [reach]
seeds: [0, 1, 2]
settings:
  protocol: papers
methods: [t2rd, bit]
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
