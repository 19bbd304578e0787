# qajax train gpt-pretrain-small --out runs/small data.train=FOLDER
# Sized for about ten megabytes of text and a CPU. See docs/results.md for measurements.
description: A small GPT pre-trained from scratch on a CPU, with a lossless tokenizer

model:
  type: gpt
  task: language_model
  decoder: {depth: 3, width: 192, heads: 3, ffn_width: 768, max_positions: 128, norm: pre}  # Post-norm stalls at this learning rate.
  dropout: 0  # Training sees most of the text only once.

data:
  train: hf:Salesforce/wikitext:wikitext-2-raw-v1:train
  holdout: 0.05
  holdout_limit: 400

bpe:
  kind: bytes
  merges: 3839  # With the 256 bytes and the end-of-text token, the vocabulary has 4,096 tokens.

train:
  max_steps: 1600
  batch_size: 16
  micro_batch_size: 16
  evaluations: 8

optimizer:
  learning_rate: 2.0e-3
  decay: linear
  beta2: 0.98
  epsilon: 1.0e-8
