# T2RD's Table 5: one augmentation against both.
format_version: 1
tasks: [finger-spin, cartpole-swingup, walker-stand]
seeds: [0, 1, 2, 3, 4]
settings:
  preset: paper
  test_looks: [train, color_hard, video_easy, video_hard]
methods: [t2rd]
variants:
  convolution only: {overlay_probability: 0}
  overlay only: {overlay_probability: 1}
