# Every method on reach: one plain look in training, and test1 to test4.
format_version: 1
tasks: [reach]
seeds: [0, 1, 2]
settings:
  protocol: papers
methods: [t2rd, bit, sac, drq, curl, pad, soda, svea, sgqn, spd, trp, tlda, pieg]
