# qajax train docqa-squad2 --out runs/docqa-squad2
# Uses Adam with a decaying learning rate, which needs far fewer epochs than the paper's Adadelta.
# See docs/results.md for measurements.
description: DocQA with no-answer on SQuAD 2.0

model:
  type: docqa
  mode: paragraph
  no_answer: true
  attention_init: dot

data:
  train: hf:rajpurkar/squad_v2:train
  eval: hf:rajpurkar/squad_v2:validation
  holdout: 0.03
  unanswerable_rate: auto

windows:
  max_length: 400
  max_question_length: 32

decoding:
  max_answer_length: 17

train:
  epochs: 10
  batch_size: 32

optimizer:
  learning_rate: 2.0e-3
  warmup: 0.02
  weight_decay: 0
  clip_norm: 5.0
  average_decay: 0.999
