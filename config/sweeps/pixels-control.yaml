# Reach under the pixels protocol, and the same learner with none of T2RD's losses.
format_version: 1
tasks: [reach]
seeds: [0, 1, 2]
settings:
  protocol: pixels
methods: [t2rd]
variants:
  no t2rd losses:
    consistency_weight: 0
    reconstruction_weight: 0
    dynamics_weight: 0
    map_consistency_weight: 0
    action_consistency_weight: 0
    # SAC has the same start, and then takes half of each batch from the paired renders.
    distil_share: 0
    clean_share: 0.55
    augmented_critic_share: 0.5
