# nmn train tables --data FOLDER --out runs/tables
description: A Neural Symbolic Machine on your own tables and questions, from answers alone.
extends: graph
task: tables
modules: {set: table}
layouts: {expressions: 5, explore: 0.2}
