# qajax sweep bidaf-squad2-schedule --out studies/bidaf-squad2-schedule
description: BiDAF's batch size and epochs on SQuAD 2.0 (the paper's table 2)
paper: One run of each. Batch 60 is far ahead of batch 40.
recipe: bidaf-squad2-paper
overrides:
  train.evaluations: 6
grid:
  train.batch_size: [40, 60]
  train.epochs: [15, 18]
baseline: batch_size=60,epochs=15
published:
  batch_size=40,epochs=15: 39.8
  batch_size=40,epochs=18: 49.6
  batch_size=60,epochs=15: 59.4
  batch_size=60,epochs=18: 61.2
