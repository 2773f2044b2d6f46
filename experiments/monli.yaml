# nmn analyze study monli --data MoNLI --out runs/monli
description: BERT on MoNLI, tested on words that it wasn't taught, with probes and interchanges on the lexical relation.
task: monli
split: test
model: sentence-pairs
modules: {set: monli}
train:
  steps: 160
  batch_size: 24
  precision: fastest
  learning_rate: 0.00004
  weight_decay: 0.01
  decay: 0.7
  clip: 1
  holdout: 0.05
  checks: 2
eval_batch_size: 64
analyses:
  - {name: probe, split: all, count: 1000, node: lexical, sites: ["text.encoder.layer.*@*"], hidden: 4}
  - {name: interchange, split: all, count: 64, nodes: [lexical], sites: ["text.encoder.layer.*@*"], screen: 2}
