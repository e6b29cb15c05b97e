# T2RD's Table 7: the baselines with the combined augmentation.
format_version: 1
tasks: [finger-spin, cartpole-swingup]
seeds: [0, 1, 2, 3, 4]
settings:
  preset: paper
  test_looks: [train, color_hard, video_easy, video_hard]
variants:
  soda combined: {method: soda, overlay_probability: 0.5}
  svea combined: {method: svea, overlay_probability: 0.5}
  tlda combined: {method: tlda, overlay_probability: 0.5}
  sgqn combined: {method: sgqn, overlay_probability: 0.5}
  bit combined: {method: bit, overlay_probability: 0.5}
