# qajax sweep albert-sequence-length --out studies/albert-sequence-length
description: ALBERT's sequence length (the paper's figure 13)
paper: Lengths of 384 and 512 do not reliably beat 256. Its scores are only plotted.
recipe: albert-squad2-paper
overrides:
  train.evaluations: 4
grid:
  windows.max_length: [128, 256, 384, 512]
baseline: max_length=256
