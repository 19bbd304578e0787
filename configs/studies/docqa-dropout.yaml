# qajax sweep docqa-dropout --out studies/docqa-dropout
description: DocQA's dropout (the paper's table 3)
paper: >-
  It tried keep probabilities of 0.8 and 0.7 with shared normalization, and printed only the better score, 80.67, without
  saying whose.
recipe: docqa-shared-norm-paper
overrides:
  train.evaluations: 6
grid:
  model.dropout: [0.2, 0.3]
