# nmn train vqa-dnmn --data VQA --out runs/vqa-dnmn [--set task.features=STORE]
description: D-NMN, whose ranker chooses among layouts from the parse by REINFORCE. It needs a GPU.
extends: vqa-nmn
modules: {set: dnmn, min_count: 3, dropout: 0.1}
default_arm: ranker
arms:
  parse: {}
  ranker:
    layouts: ranker
    phases:
      - objective: {name: reinforce, samples: 2, modules: mean, entropy: 0.1}
