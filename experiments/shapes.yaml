# nmn compare shapes --out runs/shapes [--data DIR] [--seeds 3]
description: The classic modules on SHAPES under gold, parsed, generated and reinforced layouts.
task: shapes
modules:
  set: classic
train:
  steps: 1500
  batch_size: 64
  per_question: 8  # a layout is judged on eight images at once; one yes or no says too little
  learning_rate: 0.003
  word_learning_rate: 0.03
  strategy_learning_rate: 0.003
  holdout: 0.05
default_arm: generator
arms:
  gold:
    layouts: gold
  parse:
    layouts: parse
  generator:
    layouts: {name: generator, point: left-to-right, layers: 0, embedding: 16, hidden: 32}
  policy:
    layouts:
      name: policy
      point: left-to-right
      layers: 0
      embedding: 16
      hidden: 32
      max_size: 7
      words: {combine: [and], measure: [is], classify: []}  # "and" is in no question
    phases:
      - objective: {name: reinforce, node_cost: 0.1}
