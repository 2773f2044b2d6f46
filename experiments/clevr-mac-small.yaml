# nmn compare clevr-mac-small --out runs/mac-small [--data DIR]
description: A small MAC, from pixels and answers. It trains on two CPU cores.
extends: clevr-tbd-small
default_arm: mac
arms:
  gold:
    train: {steps: 2700}
  mac:
    model: {name: mac, embedding: 32, hidden: 64, steps: 3, dropout: 0, coordinates: true, strides: [2, 2, 2]}
    train: {precision: fastest}
train: {steps: 5000, learning_rate: 0.002}
