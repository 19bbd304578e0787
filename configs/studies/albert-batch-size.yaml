# qajax sweep albert-batch-size --out studies/albert-batch-size
description: ALBERT's batch size (the paper's figure 12)
paper: At length 512 and a rate of 2e-5, batch 16 beats smaller ones. Batch 32 did not fit. Its scores are only plotted.
recipe: albert-squad2-paper
overrides:
  train.evaluations: 4
grid:
  train.batch_size: [4, 8, 16, 32]
baseline: batch_size=16
