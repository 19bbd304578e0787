# qajax train gpt-stsb --out runs/stsb
# The paper's fine-tuning settings (Radford et al. 2018, section 4.1). It reports a Pearson correlation of 0.820
# on the test set.
description: "GPT on STS-B: how alike are two sentences, from 0 to 5?"

model:
  type: gpt
  pretrained: openai-community/openai-gpt
  task: similarity
  regression: true

data:
  train: hf:nyu-mll/glue:stsb:train
  eval: hf:nyu-mll/glue:stsb:validation
  holdout: 0.05

sentences:
  texts: [sentence1, sentence2]
  # The original files have no header, and only some of their rows have the two source columns.
  header: [genre, file, year, number, label, sentence1, sentence2, source1, source2]
  metric: pearson

train:
  epochs: 3
  batch_size: 32
  evaluations: 3

optimizer:
  learning_rate: 6.25e-5
  warmup: 0.002
  epsilon: 1.0e-8
