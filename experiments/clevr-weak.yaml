# nmn compare clevr-weak --data CLEVR_v1.0 --out runs/weak
description: Programs for CLEVR from a few gold ones and the answers, on true scenes, under five objectives.
task: {name: clevr, world: scenes}
modules: {set: symbolic}
layouts: {name: aligner, beam: 4}
phases: [{objective: clone}, {objective: mml, share: 4}]
train:
  gold_per_family: 3
  steps: 1000
  batch_size: 64
  learning_rate: 0.005
  decay: 0.4
  clip: 2
  holdout: 0.03
  checks: 10
eval_batch_size: 1024
default_arm: programs-270
arms:  # 200 steps on the gold programs, and 800 on the answers with 8 new layouts a question
  gold:
    layouts: gold
    phases: [{}]
    train: {gold_per_family: null}
  programs-270: {}
  programs-180:
    train: {gold_per_family: 2}
  programs-90:
    train: {gold_per_family: 1}
  iml-90:
    train: {gold_per_family: 1}
    phases: [{objective: clone}, {objective: iml, share: 4}]
  augmented-90:
    train: {gold_per_family: 1}
    phases: [{objective: clone}, {objective: augmented, share: 4}]
  mapo-90:
    train: {gold_per_family: 1}
    phases: [{objective: clone}, {objective: {name: mapo, beam: 4, samples: 4}, share: 4}]
  reinforce-90:
    train: {gold_per_family: 1}
    phases: [{objective: clone}, {objective: {name: reinforce, samples: 8, entropy: 0}, share: 4}]
