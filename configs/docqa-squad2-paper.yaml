# qajax train docqa-squad2-paper --out runs/docqa-squad2-paper
# DocQA's paragraph settings with its no-answer score, the model that the SQuAD 2.0 paper reports at 61.9 EM and 64.8
# F1 on dev.
description: DocQA with no-answer on SQuAD 2.0, as published

model:
  type: docqa
  mode: paragraph
  no_answer: true

data:
  train: hf:rajpurkar/squad_v2:train
  eval: hf:rajpurkar/squad_v2:validation
  glove: hf:stanfordnlp/glove/glove.840B.300d.zip
  holdout: 0.03
  unanswerable_rate: auto

windows:
  max_length: 400
  max_question_length: 32

decoding:
  max_answer_length: 17
  answerability_weight: 1.0

train:
  epochs: 26
  batch_size: 45

optimizer:
  type: adadelta
  learning_rate: 1.0
  epsilon: 1.0e-8
  warmup: 0
  decay: none
  weight_decay: 0
  clip_norm: null
  average_decay: 0.999
