# nmn train clevr-tbd --data CLEVR_v1.0 --out runs/tbd [--set task.features=STORE]
description: TbD at its published size, on ResNet-101 features and gold programs. It needs a GPU.
task: {name: clevr, world: features}
modules: {set: tbd}
layouts: gold
train:
  steps: 110000  # 20 epochs
  batch_size: 128
  learning_rate: 0.0001
  decay: 0
  checks: 40
