# qajax train gpt-copa --out runs/copa
# The paper's fine-tuning settings (Radford et al. 2018, section 4.1). The paper has no result on COPA.
description: "GPT on COPA: which of two events is the cause, or the effect?"

model:
  type: gpt
  pretrained: openai-community/openai-gpt
  task: multiple_choice

data:
  train: hf:aps/super_glue:copa:train
  eval: hf:aps/super_glue:copa:validation
  holdout: 0.1

sentences:
  texts: [premise, question]
  options: [choice1, choice2]
  metric: accuracy

train:
  epochs: 3
  batch_size: 32
  evaluations: 3

optimizer:
  learning_rate: 6.25e-5
  warmup: 0.002
  epsilon: 1.0e-8
