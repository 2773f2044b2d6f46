# nmn compare scan --data SCAN --out runs/scan [--set task.division=simple]
description: Span-based parsing beside the flat generator on SCAN, where "around right" is never seen in training.
task: {name: scan, division: around_right}
split: test
modules: {set: scan}
train:
  steps: 400
  batch_size: 32
  learning_rate: 0.005
  checks: 5
default_arm: span
arms:
  span:
    layouts: span
  generator:
    layouts: generator
