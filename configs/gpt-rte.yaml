# qajax train gpt-rte --out runs/rte
# The paper's fine-tuning settings (Radford et al. 2018, section 4.1). It reports an accuracy of 0.560 on the test set.
description: "GPT on RTE: does one text entail another?"

model:
  type: gpt
  pretrained: openai-community/openai-gpt
  task: entailment
  labels: [entailment, not_entailment]

data:
  train: hf:nyu-mll/glue:rte:train
  eval: hf:nyu-mll/glue:rte:validation
  holdout: 0.1

sentences:
  texts: [sentence1, sentence2]
  metric: accuracy

train:
  epochs: 3
  batch_size: 32
  evaluations: 3

optimizer:
  learning_rate: 6.25e-5
  warmup: 0.002
  epsilon: 1.0e-8
