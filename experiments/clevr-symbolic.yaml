# nmn train clevr-symbolic --out runs/clevr-symbolic [--data CLEVR_v1.0]
description: A program generator with the exact executor, on CLEVR's true scenes.
task: {name: clevr, world: scenes}
modules: {set: symbolic}
layouts: {name: generator, embedding: 48, hidden: 128, dropout: 0.1}
train:
  steps: 1200
  batch_size: 64
  learning_rate: 0.003
  decay: 0.6
  clip: 2
  holdout: 0.05
  checks: 10
eval_batch_size: 4096
