# nmn compare geoquery --data GeoQuery --out runs/geoquery [--set task.division=template]
description: Five semantic parsers on GeoQuery, scored by answer and by exact match.
task: geoquery
train_split: train+dev
split: test
modules: {set: funql}
train:
  steps: 1200
  batch_size: 24
  learning_rate: 0.004
  decay: 0.7
  clip: 2
  holdout: 0
  checks: 4
default_arm: span
arms:
  gold:
    layouts: gold
    train: {steps: 0}
  generator:
    layouts: {name: generator, point: never, beam: 5, embedding: 64, hidden: 128, dropout: 0.3, word_dropout: 0.05}
  copying:
    layouts: &copying {name: generator, placeholders: true, beam: 5, embedding: 64, hidden: 128, dropout: 0.3, word_dropout: 0.05}
  recombination:
    layouts: *copying
    phases: [{objective: {name: clone, recombine: 1}}]
  tree:
    layouts: {<<: *copying, name: tree}
  span:
    layouts: {name: span, placeholders: true, beam: 16, lexicon: geoquery-lexicon.csv}
