# Which method, protocol and learner a run has, where you name none.
#
# Every file here is a list of rules. A run reads this file, then tasks.yaml, then its preset, then
# methods.yaml. A rule applies if all of `when` holds and not all of `unless`. A later rule beats an
# earlier one, and your own settings beat them all.
#
# A rule can ask for task, preset, protocol, method, learner, look, world (cell, benchmark or gym),
# robot, camera (fixed or wrist), lens, device and things (built-in, or own with your arm, colours or meshes).
# A list means any of its entries, * matches any text, and unset means that nothing has chosen a value yet.
rules:
  - set: {method: t2rd}
  - when: {task: [insert, pick], preset: [fast, thorough], protocol: [unset, deployment], learner: unset}
    set: {method: dagger}
  - when: {learner: dagger}
    set: {method: dagger}

  - set: {protocol: papers}
  - when: {world: cell, preset: [fast, thorough], method: [t2rd, sac, dagger]}
    set: {protocol: deployment}

  - set: {learner: pixel_sac}
  - when: {world: cell, preset: [fast, thorough], protocol: deployment}
    set: {learner: privileged_sac}
  - when: {world: gym, protocol: deployment}
    set: {learner: privileged_sac}
  - when: {method: dagger}
    set: {learner: dagger}
