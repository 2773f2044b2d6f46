# nmn train clevr-span --data CLEVR_v1.0 --out runs/span
description: A span-based parser with the exact executor on CLEVR's true scenes, beside flat decoders.
extends: clevr-symbolic
train:
  steps: 1000
  batch_size: 32
  learning_rate: 0.005
default_arm: span
arms:
  span:
    layouts: span
  generator:
    train: {steps: 1200, batch_size: 64, learning_rate: 0.003}
  aligner:
    layouts: aligner
