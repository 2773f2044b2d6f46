# nmn compare olympics --out runs/olympics
description: Symbolic and neural executors on generated tables of Olympic games, from 25,000 answers.
task: olympics
split: test
modules: {set: table, remove: [above, below, equals]}
layouts: {name: programmer, expressions: 5, mentions: all, explore: 0.2}
train:
  steps: 500
  batch_size: 64
  learning_rate: 0.005
  decay: 0.2
  clip: 2
  holdout_limit: 1000
  checks: 10
default_arm: programmer
arms:
  gold:
    layouts: gold
    modules: {remove: []}
    train: {steps: 0}
  programmer:
    phases:  # short questions first, and no early favourite among the layouts that give an answer
      - {longest: 10, objective: {name: mml, beam: 16, samples: 16, merit: 0.3}}
      - {objective: {name: mml, beam: 12, samples: 12, merit: 0.7}, share: 5}
      - {objective: {name: mml, beam: 8, samples: 4}, share: 4}
  reinforce:
    layouts: {explore: 0}
    phases: [{objective: &reinforce {name: reinforce, samples: 10, entropy: 0.02}}]
  coupled:
    layouts: {explore: 0}
    model: {name: coupled, enquirer: &sizes {hidden: 96, width: 24, layer: 64}}
    phases:
      - {objective: cells, share: 30, rate: 0.6}
      - {objective: {name: guided, beam: 8, samples: 4}, share: 2}
      - {objective: *reinforce, share: 2, rate: 0.4}
    train: {steps: 5100}
  enquirer: &enquirer
    model: {<<: *sizes, name: enquirer}
    train: {steps: 5000, batch_size: 100, learning_rate: 0.003, decay: 0.4}
  step-by-step:
    <<: *enquirer
    phases: [{objective: {name: cells, fields: 0.2}}]
  neural-programmer:
    model: {name: neural-programmer, hidden: 64}
    train: {steps: 5000, learning_rate: 0.003, clip: 1, decay: 0.4}
