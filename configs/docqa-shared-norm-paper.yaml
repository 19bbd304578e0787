# qajax train docqa-shared-norm-paper --out runs/docqa-shared-norm-paper
# The settings of DocQA's released code. "When to Fold'em" reports 71.4 EM and 80.7 F1 on dev, given each question's
# own paragraph.
description: DocQA in shared-norm mode on SQuAD 1.1, as published

model:
  type: docqa
  mode: shared-norm

data:
  train: hf:rajpurkar/squad:train
  eval: hf:rajpurkar/squad:validation
  glove: hf:stanfordnlp/glove/glove.840B.300d.zip
  holdout: 0.03

windows:
  max_length: 400
  max_question_length: 32

decoding:
  max_answer_length: 17

train:
  epochs: 26
  batch_size: 25

optimizer:
  type: adadelta
  learning_rate: 1.0
  epsilon: 1.0e-8
  warmup: 0
  decay: none
  weight_decay: 0
  clip_norm: null
  average_decay: 0.999
