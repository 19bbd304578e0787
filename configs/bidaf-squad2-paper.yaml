# qajax train bidaf-squad2-paper --out runs/bidaf-squad2-paper
# The settings of the no-answer variant that "When to Fold'em" ran, reported there at 61.2 F1 on dev. It decides
# to abstain from the probability of no answer alone. With model.no_answer=false, this recipe trains the original
# BiDAF, which never abstains, on SQuAD 2.0.
description: BiDAF with no-answer on SQuAD 2.0, as published

model:
  type: bidaf
  no_answer: true

data:
  train: hf:rajpurkar/squad_v2:train
  eval: hf:rajpurkar/squad_v2:validation
  holdout: 0.03
  unanswerable_rate: auto

windows:
  max_length: 400
  max_question_length: 32

decoding:
  max_answer_length: 400
  answerability_weight: 1.0

train:
  epochs: 15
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
