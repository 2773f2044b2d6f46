# nmn train clevr-n2nmn --data CLEVR_v1.0 --out runs/n2nmn [--set task.features=STORE]
description: N2NMN at its published size, on VGG-16 features, by cloning and then policy search. It needs a GPU.
task:
  name: clevr
  extraction: {backbone: vgg16.tv_in1k, stage: 5, size: [320, 480]}  # pool5, 10x15x512
modules: {set: n2nmn}
layouts: {name: policy, teacher: gold, max_size: 10, embedding: 300, hidden: 512, layers: 2}
phases:
  - {objective: clone}
  - {objective: {name: reinforce, samples: 2, modules: mean, entropy: 0.005, final_entropy: 0.005}, rate: 0.1}
train:
  steps: 160000
  batch_size: 64
  learning_rate: 0.001
  decay: 0
  checks: 64
