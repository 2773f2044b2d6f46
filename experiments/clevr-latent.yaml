# nmn compare clevr-latent --out runs/clevr-latent [--data CLEVR_v1.0]
description: Latent trees and the Neural State Machine, made small, on CLEVR's true scenes and from answers alone.
task: {name: clevr, world: scenes, train_images: 6000}
modules: {set: symbolic}
train:
  steps: 5000
  batch_size: 64
  learning_rate: 0.004
  clip: 1
  holdout_limit: 1000
  checks: 10
default_arm: latent-trees
arms:
  latent-trees:
    model: {name: latent-trees, hidden: 32, dropout: 0, context: false}
    phases:  # short questions first: their charts are small, and they ground the words
      - {objective: answers, longest: 11, share: 6}
      - {objective: answers, longest: 17, share: 3}
      - {objective: answers, share: 1, rate: 0.5}
  state-machine:
    model: {name: state-machine, hidden: 48, steps: 4, dropout: 0}
