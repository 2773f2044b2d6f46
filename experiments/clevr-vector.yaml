# nmn train clevr-vector --data CLEVR_v1.0 --out runs/vector [--set task.features=STORE]
description: Vector-NMN at its published size, on ResNet-101 features and gold programs. It needs a GPU.
task: {name: clevr, world: features}
modules: {set: vector}
layouts: gold
train:
  steps: 500000
  batch_size: 128
  learning_rate: 0.0001
  decay: 0
  checks: 100
