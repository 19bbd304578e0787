# qajax train albert-squad2-paper --out runs/albert-paper
# The length, rate and batch size from which "When to Fold'em" varies one at a time. The rest is the Retro-Reader's code.
description: ALBERT Retro-Reader on SQuAD 2.0, as published

model:
  type: retro_reader
  pretrained: albert/albert-base-v2

data:
  train: hf:rajpurkar/squad_v2:train
  eval: hf:rajpurkar/squad_v2:validation
  holdout: 0.05
  unanswerable_rate: auto

windows:
  max_length: 512

decoding:
  max_answer_length: 30

train:
  epochs: 2
  batch_size: 16

optimizer:
  learning_rate: 2.0e-5
  epsilon: 1.0e-8
  weight_decay: 0
