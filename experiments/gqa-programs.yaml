# nmn train gqa-programs --data GQA --out runs/gqa-programs
description: GQA's program generator alone, from question files. Only its exact layouts mean anything.
extends: gqa-symbolic
task: {world: none}
train:
  steps: 2000
  holdout: 0
