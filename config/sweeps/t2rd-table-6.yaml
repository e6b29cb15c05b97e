# T2RD's Table 6: SODA and SVEA with one augmentation.
format_version: 1
tasks: [walker-walk, walker-stand, ball_in_cup-catch, finger-spin, cartpole-swingup]
seeds: [0, 1, 2, 3, 4]
settings:
  preset: paper
  test_looks: [train, color_hard, video_easy]
variants:
  soda convolution: {method: soda, overlay_probability: 0}
  soda overlay: {method: soda, overlay_probability: 1}
  svea convolution: {method: svea, overlay_probability: 0}
  svea overlay: {method: svea, overlay_probability: 1}
