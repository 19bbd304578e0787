# qajax sweep bidaf-squad1-schedule --out studies/bidaf-squad1-schedule
description: BiDAF's batch size and epochs on SQuAD 1.1 (the paper's table 2)
paper: One run of each. Batch 60 is far ahead of batch 40.
recipe: bidaf-squad1-paper
overrides:
  train.max_steps: null
  train.evaluations: 6
grid:
  train.batch_size: [40, 60]
  train.epochs: [15, 18]
baseline: batch_size=60,epochs=15
published:
  batch_size=40,epochs=15: 50.2
  batch_size=40,epochs=18: 59.6
  batch_size=60,epochs=15: 76.3
  batch_size=60,epochs=18: 76.2
