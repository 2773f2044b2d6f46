# nmn train graph --data FOLDER --out runs/graph
description: A Neural Symbolic Machine on your own knowledge graph and questions, from answers alone.
task: graph
modules: {set: graph}
layouts: {name: programmer, expressions: 3}
phases:
  - {objective: {name: mml, beam: 8, samples: 8, merit: 0.5}}
  - {objective: mml}
train:
  steps: 600
  batch_size: 64
  learning_rate: 0.005
  clip: 2
  checks: 10
