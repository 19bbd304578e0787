# qajax train albert-squad2-paper --out runs/albert-paper
# The window length, learning rate and batch size are the baseline of "When to Fold'em", which varies each in turn.
# The other settings come from the Retro-Reader's released code.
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
