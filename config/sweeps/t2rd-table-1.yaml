# T2RD's Table 1, on DMC-GB. Its curves are Figures 6 and 7.
# ViSaRL is missing, because it needs people's saliency maps.
format_version: 1
tasks: [walker-walk, walker-stand, ball_in_cup-catch, finger-spin, cartpole-swingup]
seeds: [0, 1, 2, 3, 4]
settings:
  preset: paper
  test_looks: [train, color_hard, video_easy, video_hard]
methods: [drq, soda, svea, tlda, pieg, sgqn, bit, trp, t2rd]
