# qajax train distill-albert --out runs/albert-taught
# This is albert-squad2 with a teacher, which has another tokenizer and ten times the parameters.
description: ALBERT on SQuAD 2.0, taught by RoBERTa

model:
  type: retro_reader
  pretrained: albert/albert-base-v2

distill:
  teacher: deepset/roberta-base-squad2

data:
  train: hf:rajpurkar/squad_v2:train
  eval: hf:rajpurkar/squad_v2:validation
  holdout: 0.05
  unanswerable_rate: auto

train:
  epochs: 2
  batch_size: 32

optimizer:
  learning_rate: 3.0e-5
