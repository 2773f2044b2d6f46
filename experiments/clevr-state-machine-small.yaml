# nmn compare clevr-state-machine-small --out runs/state-machine-small
description: A small Neural State Machine, from answers, on true scenes of 1 to 4 objects.
task: {name: clevr, world: scenes, objects: [1, 4], train_images: 6000, questions_per_image: 32}
modules: {set: symbolic}
train:
  steps: 8000
  batch_size: 64
  learning_rate: 0.003
  decay: 0.5
  clip: 1
  holdout_limit: 1000
  checks: 10
default_arm: state-machine
arms:
  gold:
    layouts: gold
    train: {steps: 0}
  state-machine:
    model: {name: state-machine, hidden: 48, steps: 4, dropout: 0}
