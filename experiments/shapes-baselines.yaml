# nmn compare shapes-baselines --out runs/baselines [--data DIR]
description: FiLM, MAC, the Relation Network and stacked attention, made small, beside the classic modules on SHAPES.
task: {name: shapes, images_per_question: 256}
modules: {set: classic}
train:
  steps: 3000
  batch_size: 64
  learning_rate: 0.002
  word_learning_rate: 0.03
  clip: 1
  holdout_limit: 1000
  checks: 10
default_arm: film
arms:
  film:
    model: {name: film, embedding: 32, hidden: 64, channels: 32, blocks: 3, projection: 64, classifier: 64, strides: [10]}
  mac:
    model: {name: mac, embedding: 32, hidden: 32, steps: 3, dropout: 0, coordinates: true, strides: [10]}
    train: {steps: 8000}
  relations:
    model: {name: relations, hidden: 64, channels: 32, width: 64, layers: 3, dropout: 0, strides: [10]}
  stacked-attention:
    model: {name: stacked-attention, embedding: 32, hidden: 64, layers: 1, attention: 64, classifier: 64, coordinates: true, strides: [10]}
