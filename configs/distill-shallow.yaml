# qajax train distill-shallow --out runs/shallow
# For your own field, add data.train=labels.csv distill.unlabelled=questions.csv data.eval=null.
description: The first three layers of tinyroberta, taught by all six

model:
  pretrained: deepset/tinyroberta-squad2
  depth: 3

distill:
  teacher: deepset/tinyroberta-squad2

data:
  train: hf:rajpurkar/squad_v2:train
  eval: hf:rajpurkar/squad_v2:validation
  holdout: 0.05
  unanswerable_rate: auto

train:
  epochs: 2
  batch_size: 16

optimizer:
  learning_rate: 5.0e-5
