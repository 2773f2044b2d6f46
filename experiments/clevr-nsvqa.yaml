# nmn train clevr-nsvqa --data CLEVR_v1.0 --out runs/nsvqa
description: NS-VQA. A scene parser reads the pixels, a generator the question, and the program runs on uncertain objects.
task: {name: clevr, world: pixels, size: [192, 288], or_scenes: true}
modules: {set: objects}
layouts: aligner
phases:
  - {objective: clone, freeze: [modules], share: 3}
  - {objective: scenes, freeze: [strategy], share: 4}
train:
  steps: 3500
  batch_size: 32
  precision: fastest
  learning_rate: 0.001
  strategy_learning_rate: 0.01
  weight_decay: 0.05
  decay: 0.7
  clip: 5
  holdout: 0  # a few hundred images are too few to spare any
  checks: 10
eval_batch_size: 160
arms:
  gold:
    layouts: gold
    phases: [{objective: scenes}]
    train: {steps: 2000}
  aligner: {}
