# qajax train bidaf-squad1-paper --out runs/bidaf-squad1-paper
# The settings of BiDAF's released code, published at 67.7 EM and 77.3 F1 on dev.
description: BiDAF on SQuAD 1.1, as published

model:
  type: bidaf
  no_answer: false

data:
  train: hf:rajpurkar/squad:train
  eval: hf:rajpurkar/squad:validation
  holdout: 0.03

windows:
  max_length: 400
  max_question_length: 32

decoding:
  max_answer_length: 400

train:
  max_steps: 20000
  batch_size: 60

optimizer:
  type: adadelta
  learning_rate: 0.5
  epsilon: 1.0e-8
  warmup: 0
  decay: none
  weight_decay: 0
  clip_norm: null
  average_decay: 0.999
