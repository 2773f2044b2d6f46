# nmn train clevr-humans --from RUN --data CLEVR_v1.0 --out runs/humans
description: Fine-tune a CLEVR run's generator on CLEVR-Humans, from the answers alone and with its new words.
start_from: ???
task: clevr
train_split: humans-train
split: humans-val
phases:
  - {objective: mml, freeze: [modules]}
train:
  steps: 1500
  batch_size: 64
  learning_rate: 0.002
  decay: 0.6
  clip: 2
