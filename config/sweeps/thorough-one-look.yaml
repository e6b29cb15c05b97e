# Reach from one look: T2RD with our augmentations and with the paper's, its ablations and two rivals.
format_version: 1
tasks: [reach]
seeds: [0, 1, 2]
settings:
  protocol: papers
  preset: thorough
  test_looks: [plain, validation, table1, table2, table3, table4]
methods: [t2rd, svea, drq]
variants:
  t2rd without paste: {paste_share: 0}
  t2rd without consistency: {consistency_weight: 0}
  t2rd without reconstruction: {reconstruction_weight: 0}
  t2rd without dynamics: {dynamics_weight: 0}
  t2rd without map consistency: {map_consistency_weight: 0}
