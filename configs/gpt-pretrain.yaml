# qajax train gpt-pretrain --out runs/gpt data.train=FOLDER
# The paper's pre-training (Radford et al. 2018, section 4.1), which reached a perplexity of 18.4 on BooksCorpus.
# That corpus is no longer distributed, so this reads Wikipedia's English articles unless given other text.
description: GPT pre-trained from scratch, at the paper's size

model:
  type: gpt
  task: language_model

data:
  train: hf:wikimedia/wikipedia:20231101.en:train
  holdout: 0.01

bpe:
  kind: lowercase
  merges: 40000

train:
  epochs: 100
  batch_size: 64
  eval_every: 5000
  checkpoint_every: 1000

optimizer:
  learning_rate: 2.5e-4
  warmup_steps: 2000
  decay: cosine
  weight_decay: 0.01
  epsilon: 1.0e-8
