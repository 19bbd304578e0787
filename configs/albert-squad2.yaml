# qajax train albert-squad2 --out runs/albert
# The batch size, learning rate and window length are in the range of ALBERT's own SQuAD 2.0 settings, published at
# 79.3 EM and 82.1 F1 on dev. See docs/results.md for qajax's measurements.
description: ALBERT Retro-Reader on SQuAD 2.0

model:
  type: retro_reader
  pretrained: albert/albert-base-v2

data:
  train: hf:rajpurkar/squad_v2:train
  eval: hf:rajpurkar/squad_v2:validation
  holdout: 0.05
  # `auto` means 0.5 for SQuAD 2.0, whose dev set is half unanswerable and whose training set is only a third.
  unanswerable_rate: auto

train:
  epochs: 2
  batch_size: 32

optimizer:
  learning_rate: 3.0e-5
