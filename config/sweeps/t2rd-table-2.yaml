# T2RD's Table 2, on our arm and tasks, whose returns are not on the paper's scale.
format_version: 1
tasks: [reach, peg]
seeds: [0, 1, 2, 3, 4]
settings:
  preset: paper
methods: [sac, soda, svea, sgqn, bit, trp, t2rd]
