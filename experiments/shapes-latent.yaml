# nmn compare shapes-latent --out runs/latent [--data DIR]
description: Latent trees and soft layouts on SHAPES, from answers alone.
task: {name: shapes, images_per_question: 256}
modules: {set: classic}
train:
  steps: 2500
  batch_size: 128
  per_question: 8
  learning_rate: 0.004
  word_learning_rate: 0.03
  clip: 1
  holdout_limit: 1000
default_arm: latent-trees
arms:
  latent-trees:
    model: {name: latent-trees, hidden: 32, dropout: 0, context: false}
  soft-layouts:
    model: {name: soft-layouts, steps: 5, depth: 3, embedding: 16, hidden: 32}
