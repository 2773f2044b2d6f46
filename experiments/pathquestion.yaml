# nmn compare pathquestion --data PathQuestion --out runs/pathquestion
description: A Neural Symbolic Machine on PathQuestion, from answers alone, under four objectives.
task: {name: graph, inverse: false}
split: dev
modules: {set: graph}
layouts: {name: programmer, expressions: 3}
train:
  steps: 800
  batch_size: 64
  learning_rate: 0.005
  decay: 0.5
  clip: 2
  holdout: 0.05
  checks: 10
default_arm: iml
arms:
  gold:
    layouts: gold
    train: {steps: 0}
  reinforce:
    layouts: {explore: 0}  # its gradient, and MAPO's, assume samples from the policy itself
    phases: [{objective: {name: reinforce, samples: 8, entropy: 0.02}}]
  iml:
    phases: [{objective: &iml {name: iml, samples: 4}}]
  augmented:
    phases: [{objective: *iml}, {objective: {name: augmented, samples: 4}}]
  mapo:
    layouts: {explore: 0}
    phases: [{objective: mapo}]
