description: ''
task:
  name: photos
  extraction:
    backbone: pixels
    size:
    - 16
    - 16
data: /project/data
train_split: train
split: val
plugins:
- /project/mean_color.py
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
  steps: 6
  batch_size: 8
  per_question: 1
  per_world: 1
  optimizer: adam
  precision: fp32
  learning_rate: 0.5
  module_learning_rate: null
  word_learning_rate: null
  strategy_learning_rate: null
  decay: 0.3
  weight_decay: 0.0
  clip: 10.0
  holdout: 0.0
  holdout_limit: 5000
  gold_per_family: null
  checks: 2
eval_batch_size: 512
workers: null
analyses: []
