# T2RD's variants on reach, and SVEA with the combined augmentation.
format_version: 1
tasks: [reach]
seeds: [0, 1, 2]
settings:
  protocol: papers
methods: [t2rd]
variants:
  alternative branch: {reconstruction: alternative}
  dual: {reconstruction: dual}
  non-cross reconstruction: {reconstruction: non_cross}
  non-cross prediction: {prediction: non_cross}
  no EMA: {ema_rate: 1}
  pixel reconstruction: {reconstruction: pixel}
  convolution only: {overlay_probability: 0}
  overlay only: {overlay_probability: 1}
  svea combined: {method: svea, overlay_probability: 0.5}
