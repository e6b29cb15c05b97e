# Three methods on cartpole swingup, tested in all five looks.
format_version: 1
tasks: [cartpole-swingup]
seeds: [0, 1]
methods: [t2rd, bit, sac]
