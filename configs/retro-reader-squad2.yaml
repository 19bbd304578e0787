# qajax train retro-reader-squad2 --out runs/retro-reader
# It has two encoders, so it takes twice the time and memory of albert-squad2. In the original Retro-Reader, each
# answerability classifier ("verifier") gains well under one point.
description: The full Retro-Reader on SQuAD 2.0, with a sketchy reader and rear verification

model:
  type: retro_reader
  pretrained: albert/albert-base-v2
  sketchy: true

data:
  train: hf:rajpurkar/squad_v2:train
  eval: hf:rajpurkar/squad_v2:validation
  holdout: 0.05
  unanswerable_rate: auto

decoding:
  answerability_weight: 0.5
  fit_weight: true

train:
  epochs: 2
  batch_size: 32

optimizer:
  learning_rate: 3.0e-5
