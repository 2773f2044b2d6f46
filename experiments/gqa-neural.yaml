# nmn train gqa-neural --data GQA --out runs/gqa-neural [--set task.features=STORE]
description: Learned modules over GQA's object features, with a program generator. It needs a GPU.
extends: gqa-symbolic
task:
  world: objects
  extraction: {backbone: resnet50.a1_in1k, stage: 4, size: [320, 320]}  # for world: images
modules: {set: gqa-neural, channels: 512, dropout: 0.1, min_count: 3}
train:
  steps: 75000  # 10 epochs
  batch_size: 128
  per_world: 4
  learning_rate: 0.0005
  word_learning_rate: 0.005
  strategy_learning_rate: 0.002
