# qajax sweep reinit-paper --out studies/reinit-paper
# Twelve runs of four epochs on all of SQuAD 2.0, so it needs a GPU. `--shard` divides them among several.
# The paper does not say at which rate it tried the reset: 6e-6 is its best rate, and 2e-5 is its baseline.
# For the comparison at 2e-5: qajax report studies/reinit-paper --baseline control,learning_rate=2e-5
description: Re-initializing ALBERT's last linear layer, in the paper's own setting
paper: >-
  Resetting the shared layer gains about 2 F1 over the control from epoch 2 to epoch 4, on all of SQuAD 2.0. It gives no
  seeds and no variance.
recipe: albert-squad2-paper
overrides:
  train.epochs: 4
  train.evaluations: 8
variants:
  control:
  shared:
    surgery.reinit: encoder/block_0/ffn_output/*
grid:
  optimizer.learning_rate: ["6e-6", "2e-5"]
baseline: control,learning_rate=6e-6
