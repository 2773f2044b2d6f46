# nmn compare clevr-iep-small --out runs/iep-small [--data DIR]
description: A small IEP engine, from pixels, on gold programs. It trains on two CPU cores.
extends: clevr-tbd-small
modules: {set: iep, channels: 32, stem_layers: 0, projection: 64, pool: all, hidden: 128, start: identity, norm: true}
