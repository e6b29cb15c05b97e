# T2RD's Table 8: the chance of overlay.
format_version: 1
tasks: [finger-spin]
seeds: [0, 1, 2, 3, 4]
settings:
  preset: paper
  test_looks: [train, color_hard, video_easy, video_hard]
variants:
  p=0.1: {overlay_probability: 0.1}
  p=0.3: {overlay_probability: 0.3}
  p=0.5: {overlay_probability: 0.5}
  p=0.7: {overlay_probability: 0.7}
  p=0.9: {overlay_probability: 0.9}
