# qajax train finetune --out runs/mine data.train=labels.csv
# model.type is left unset, so that model.pretrained can name a reader of any kind.
description: Fine-tune a model that already answers on your own labels, from tens of rows up

model:
  pretrained: deepset/roberta-base-squad2

data:
  train: labels.csv
  holdout: 0.15
  negative_windows: auto

train:
  epochs: auto
  batch_size: 8
  evaluations: auto
  log_every: 10

optimizer:
  learning_rate: 3.0e-5
  # Shorter runs get a lower learning rate. At the full rate, the few updates that 30 rows get can cost a model
  # ten points on unanswerable questions.
  full_rate_steps: 100
