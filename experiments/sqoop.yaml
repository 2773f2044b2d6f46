# nmn compare sqoop --out runs/sqoop
description: A tree of modules beside a chain, FiLM and MAC on SQOOP, where training shows each character with one partner.
task: {name: sqoop, partners: 1, train_images: 300000}
split: test
modules: {set: sqoop}
layouts: gold
train:
  steps: 8000
  batch_size: 64
  precision: fastest
  learning_rate: 0.003
  word_learning_rate: 0.01
  decay: 0.5
  holdout_limit: 1000
  checks: 15
eval_batch_size: 256
default_arm: gold
arms:
  gold: {}  # the tree
  chain:
    layouts: chain
  film:
    model: {name: film, embedding: 32, hidden: 64, channels: 32, blocks: 2, projection: 64, classifier: 64, strides: [2, 2, 2]}
  mac:
    model: {name: mac, embedding: 32, hidden: 32, steps: 3, dropout: 0, coordinates: true, strides: [2, 2, 2]}
