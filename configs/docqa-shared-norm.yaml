# qajax train docqa-shared-norm --out runs/docqa-shared-norm
# Uses Adam with a decaying learning rate, which needs far fewer epochs than the paper's Adadelta.
# See docs/results.md for measurements.
description: DocQA with shared normalization on SQuAD 1.1, for whole documents

model:
  type: docqa
  mode: shared-norm
  attention_init: dot

data:
  train: hf:rajpurkar/squad:train
  eval: hf:rajpurkar/squad:validation
  holdout: 0.03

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
