# nmn train vqa-nmn --data VQA --out runs/vqa-nmn [--set task.features=STORE]
description: The 2016 NMN for photographs, on parsed layouts and with its question prior. It needs a GPU.
task:
  name: vqa
  answers: 2000
  extraction: {backbone: vgg16.tv_in1k, stage: 4, size: [224, 224]}  # conv5, 14x14x512
model: {name: network, prior: {join: hidden}}
modules:
  set: classic
  channels: 128
  min_count: 10
  options: {re-attend: {reach: 3}}
layouts: parse
train:
  steps: 50000
  batch_size: 100
  learning_rate: 0.001
  word_learning_rate: 0.003
  holdout_limit: 10000
eval_batch_size: 256
