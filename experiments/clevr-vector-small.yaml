# nmn compare clevr-vector-small --out runs/vector-small [--data DIR]
description: A small Vector-NMN, from pixels, on gold programs. It trains on two CPU cores.
extends: clevr-tbd-small
modules: {set: vector, channels: 32, stem_layers: 0, blocks: 1, hidden: 128, start: identity}
train: {steps: 3300, learning_rate: 0.002, module_learning_rate: 0.01, word_learning_rate: 0.01}
