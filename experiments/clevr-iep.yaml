# nmn train clevr-iep --data CLEVR_v1.0 --out runs/iep [--set task.features=STORE]
description: IEP at its published size, in three stages from 18,000 programs. It needs a GPU.
task: {name: clevr, world: features}
modules: {set: iep}
layouts: seq2seq
phases:
  - {objective: clone, examples: 18000, share: 1, freeze: [modules]}
  - {objective: answers, share: 5, rate: 0.2, freeze: [strategy]}
  - {objective: {name: reinforce, samples: 2, reward: score, modules: mean, entropy: 0}, share: 1, rate: 0.1}
train:
  steps: 140000
  batch_size: 64
  learning_rate: 0.0005
  decay: 0
  checks: 56
