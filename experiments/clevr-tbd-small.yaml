# nmn compare clevr-tbd-small --out runs/tbd-small [--data DIR]
description: A small TbD, from pixels, on gold programs. It trains on two CPU cores.
task:
  name: clevr
  world: pixels
  size: [64, 96]
  # What is generated when there is no --data. With few objects, each answer says much about what was seen.
  objects: [1, 4]
  train_images: 6000
  val_images: 400
  questions_per_image: 32
modules: {set: tbd, channels: 32, stem_layers: 0, projection: 64, pool: all, hidden: 128, start: identity, norm: true}
layouts: gold
phases:  # first the questions about one noun phrase, which teach the attributes
  - {without: [relate, same_*, equal_*, "*_than", union], share: 2}
  - {}
train:
  steps: 2700
  batch_size: 96
  per_world: 8
  learning_rate: 0.003
  module_learning_rate: 0.001
  decay: 0.4
  clip: 2
  holdout_limit: 1500
  checks: 12
