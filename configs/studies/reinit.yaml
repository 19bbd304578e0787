# qajax sweep reinit --out studies/reinit
# The variant `partial` is the reset that scored best in the reduced run of `reinit-tuning` in docs/results.md.
description: Re-initializing ALBERT's last linear layer, the paper's main claim
paper: >-
  Resetting the shared layer gains about 2 F1 over the control from epoch 2 to epoch 4, on all of SQuAD 2.0. It gives no
  seeds and no variance.
recipe: albert-squad2
overrides:
  train.epochs: 4
  train.evaluations: 8
variants:
  control:
  shared:
    surgery.reinit: encoder/block_0/ffn_output/*
  last:
    surgery.reinit: encoder/block_0/ffn_output/*
    surgery.scope: last
  partial:
    surgery.reinit: encoder/block_0/ffn_output/*
    surgery.strength: 0.1
