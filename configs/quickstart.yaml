# qajax train quickstart --out runs/quickstart
# A smoke test that fits a laptop. Its scores are no benchmark: the sample data is small and model-written.
description: ALBERT on the shipped sample, in a few minutes on a CPU

model:
  type: retro_reader
  pretrained: albert/albert-base-v2

data:
  train: sample:train
  eval: sample:dev
  holdout: 0.15

train:
  epochs: 1
  batch_size: 4
  log_every: 10

optimizer:
  learning_rate: 5.0e-5
