# nmn train gqa-symbolic --data GQA --out runs/gqa-symbolic
description: A program generator with the symbolic executor, on GQA's scene graphs.
task: {name: gqa, world: graphs}
modules: {set: gqa-symbolic}
layouts: {name: generator, embedding: 128, hidden: 256, dropout: 0.2, word_dropout: 0.05}
train:
  steps: 30000
  batch_size: 64
  learning_rate: 0.002
  decay: 0.6
  clip: 2
eval_batch_size: 2048
arms:
  parse: {layouts: parse}
  generator: {}
