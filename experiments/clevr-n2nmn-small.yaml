# nmn compare clevr-n2nmn-small --out runs/n2nmn-small [--data DIR]
description: A small N2NMN, from pixels, on gold layouts whose words it learns to find. It trains on two CPU cores.
extends: clevr-tbd-small
modules: {set: n2nmn, channels: 64, projection: 64}
layouts: {name: generator, teacher: gold, follow: true}
phases:
  - {without: [transform, "*same-property", "*-num", or]}
  - {}
train: {steps: 6000, learning_rate: 0.004, module_learning_rate: 0.005}
