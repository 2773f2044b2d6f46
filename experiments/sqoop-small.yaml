# nmn compare sqoop-small --out runs/sqoop-small
extends: sqoop
description: SQOOP with 8 characters, where FiLM and MAC learn the seen pairs within minutes.
task: {characters: 8}
train: {steps: 12000, learning_rate: 0.001}
arms:
  film:
    model: {embedding: 16}
  mac:
    model: {steps: 2}
