# BiT's Table 1, on DMC-GB.
format_version: 1
tasks: [walker-stand, cartpole-swingup, ball_in_cup-catch, finger-spin, reacher-easy]
seeds: [0, 1, 2]
settings:
  preset: paper
  test_looks: [train, video_easy, video_hard]
methods: [curl, pad, soda, svea, tlda, bit]
