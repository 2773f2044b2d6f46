description: The classic modules on SHAPES under gold, parsed, generated and reinforced
  layouts.
task:
  name: shapes
  images_per_question: 16
data: null
train_split: train
split: val
plugins: []
start_from: null
model:
  name: network
modules:
  set: classic
  add: []
  remove: []
  options: {}
  min_count: 1
  channels: 12
layouts:
  name: generator
  placeholders: false
  point: left-to-right
  layers: 0
  embedding: 8
  hidden: 12
phases:
- objective: null
  share: 1.0
  rate: 1.0
  examples: null
  without: []
  longest: null
  freeze: []
train:
  steps: 400
  batch_size: 64
  per_question: 8
  per_world: 1
  optimizer: adam
  precision: fp32
  learning_rate: 0.003
  module_learning_rate: null
  word_learning_rate: 0.03
  strategy_learning_rate: 0.003
  decay: 0.3
  weight_decay: 0.0
  clip: 10.0
  holdout: 0.05
  holdout_limit: 5000
  gold_per_family: null
  checks: 2
eval_batch_size: 512
workers: null
analyses: []
