# nmn train vqa-n2nmn --data VQA --out runs/vqa-n2nmn [--set task.features=STORE]
description: N2NMN for VQA, which clones the parse and then searches, with its question prior. It needs a GPU.
task:
  name: vqa
  extraction: {backbone: resnet50.a1_in1k, stage: 4, size: [448, 448]}  # 14x14x2048; the paper has a ResNet-152
model: {name: network, prior: {join: logits}}
modules: {set: n2nmn-vqa, projection: 500}
layouts: {name: policy, teacher: parse, max_size: 14, embedding: 300, hidden: 1000, layers: 2, word_dropout: 0.05}
phases:
  - {objective: clone, share: 2}
  - {objective: {name: reinforce, samples: 2, modules: mean, entropy: 0.005, final_entropy: 0.005}, rate: 0.1}
train:
  steps: 120000
  batch_size: 64
  learning_rate: 0.001
  holdout_limit: 10000
eval_batch_size: 128
