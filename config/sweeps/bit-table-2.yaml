# BiT's Table 2. A run that trains on the simple distractor is also tested on natural video.
format_version: 1
tasks: [cheetah-run, finger-spin, hopper-hop, reacher-easy, walker-walk]
seeds: [0, 1, 2]
settings:
  preset: paper
variants:
  sac on simple_distractor: {method: sac, look: simple_distractor}
  drq on simple_distractor: {method: drq, look: simple_distractor}
  curl on simple_distractor: {method: curl, look: simple_distractor}
  soda on simple_distractor: {method: soda, look: simple_distractor}
  pad on simple_distractor: {method: pad, look: simple_distractor}
  spd on simple_distractor: {method: spd, look: simple_distractor}
  bit on simple_distractor: {method: bit, look: simple_distractor}
  spd on simple_distractor_color: {method: spd, look: simple_distractor_color}
  bit on simple_distractor_color: {method: bit, look: simple_distractor_color}
  sac on natural_video: {method: sac, look: natural_video}
  drq on natural_video: {method: drq, look: natural_video}
  curl on natural_video: {method: curl, look: natural_video}
  soda on natural_video: {method: soda, look: natural_video}
  pad on natural_video: {method: pad, look: natural_video}
  spd on natural_video: {method: spd, look: natural_video}
  bit on natural_video: {method: bit, look: natural_video}
  spd on natural_video_color: {method: spd, look: natural_video_color}
  bit on natural_video_color: {method: bit, look: natural_video_color}
