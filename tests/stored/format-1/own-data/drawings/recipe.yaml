description: ''
task:
  name: photos
  extraction:
    backbone: pixels
    size:
    - 16
    - 16
data: /project/data/questions.csv
train_split: train
split: val
plugins: []
start_from: null
model:
  name: question-only
  embedding: 2
  hidden: 2
modules:
  set: classic
  add: []
  remove: []
  options: {}
  min_count: 1
layouts:
  name: parse
  placeholders: false
phases:
- objective: null
  share: 1.0
  rate: 1.0
  examples: null
  without: []
  longest: null
  freeze: []
train:
  steps: 2
  batch_size: 64
  per_question: 1
  per_world: 1
  optimizer: adam
  precision: fp32
  learning_rate: 0.003
  module_learning_rate: null
  word_learning_rate: null
  strategy_learning_rate: null
  decay: 0.3
  weight_decay: 0.0
  clip: 10.0
  holdout: 0.1
  holdout_limit: 5000
  gold_per_family: null
  checks: 1
eval_batch_size: 512
workers: null
analyses: []
