description: A Neural Symbolic Machine on PathQuestion, from answers alone, under
  four objectives.
task:
  name: graph
  inverse: false
data: /data/family
train_split: train
split: dev
plugins: []
start_from: null
model:
  name: network
modules:
  set: graph
  add: []
  remove: []
  options: {}
  min_count: 1
layouts:
  name: programmer
  placeholders: false
  expressions: 3
  hidden: 12
  embedding: 8
phases:
- objective:
    name: iml
    samples: 4
  share: 1.0
  rate: 1.0
  examples: null
  without: []
  longest: null
  freeze: []
train:
  steps: 120
  batch_size: 64
  per_question: 1
  per_world: 1
  optimizer: adam
  precision: fp32
  learning_rate: 0.02
  module_learning_rate: null
  word_learning_rate: null
  strategy_learning_rate: null
  decay: 0.5
  weight_decay: 0.0
  clip: 2.0
  holdout: 0.0
  holdout_limit: 5000
  gold_per_family: null
  checks: 2
eval_batch_size: 512
workers: null
analyses: []
