# nmn train photos --data questions.csv --out runs/mine
description: Your own table of images, questions and answers, with the classic modules on ResNet-50 features.
task:
  name: photos
  extraction: {backbone: resnet50.a1_in1k, stage: 3, size: [224, 224]}  # 14x14x1024
model: {name: network, prior: {width: 128, embedding: 64, hidden: 128, dropout: 0.3}}
modules:
  set: classic
  min_count: 2
  options: {re-attend: {reach: 3}}
train:
  steps: 600
  batch_size: 32
  learning_rate: 0.002
  word_learning_rate: 0.01
eval_batch_size: 128
arms:
  parse:
    layouts: parse
  ranker:
    layouts: ranker
    phases:
      - objective: {name: reinforce, samples: 2, modules: mean, entropy: 0.1}
  generator:  # where the table has layouts
    layouts: {name: generator, word_dropout: 0.05}
