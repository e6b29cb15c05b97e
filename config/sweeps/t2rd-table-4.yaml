# T2RD's Table 4: the variants.
format_version: 1
tasks: [finger-spin, cartpole-swingup]
seeds: [0, 1, 2, 3, 4]
settings:
  preset: paper
  test_looks: [train, color_hard, video_easy, video_hard]
methods: [t2rd]
variants:
  alternative branch: {reconstruction: alternative}
  dual: {reconstruction: dual}
  non-cross reconstruction: {reconstruction: non_cross}
  non-cross prediction: {prediction: non_cross}
  no EMA: {ema_rate: 1}
  pixel reconstruction: {reconstruction: pixel}
