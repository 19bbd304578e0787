# qajax train gpt-cola --out runs/cola
# The paper's fine-tuning settings (Radford et al. 2018, section 4.1). It reports a Matthews correlation of 0.454
# on the test set.
description: "GPT on CoLA: is a sentence grammatical?"

model:
  type: gpt
  pretrained: openai-community/openai-gpt
  task: classification
  labels: [0, 1]  # 1 means that the sentence is grammatical.

data:
  train: hf:nyu-mll/glue:cola:train
  eval: hf:nyu-mll/glue:cola:validation
  holdout: 0.05

sentences:
  texts: [sentence]
  header: [source, label, mark, sentence]  # The original files have no header.
  metric: matthews

train:
  epochs: 3
  batch_size: 32
  evaluations: 3

optimizer:
  learning_rate: 6.25e-5
  warmup: 0.002
  epsilon: 1.0e-8
