# T2RD's Table 3: the ablations, on our arm and tasks.
format_version: 1
tasks: [reach, peg]
seeds: [0, 1, 2, 3, 4]
settings:
  preset: paper
methods: [t2rd]
variants:
  t2rd without consistency: {consistency_weight: 0}
  t2rd without reconstruction: {reconstruction_weight: 0}
  t2rd without dynamics: {dynamics_weight: 0}
