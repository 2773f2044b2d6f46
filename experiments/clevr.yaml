# nmn compare clevr --out runs/clevr [--data CLEVR_v1.0]
description: Parsed, generated and reinforced programs for CLEVR, each run by the exact executor on true scenes.
extends: clevr-symbolic
default_arm: generator
arms:
  gold:
    layouts: gold
  parse:
    layouts: parse
  generator: {}
  policy:  # sees no gold program: it clones the parse, and then learns from answers
    layouts: {name: policy, teacher: parse, embedding: 48, hidden: 128, dropout: 0.1}
    phases:
      - {objective: clone, share: 4}
      - {objective: {name: reinforce, samples: 4, entropy: 0}, rate: 0.05}
