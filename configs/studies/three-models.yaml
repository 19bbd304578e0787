# qajax sweep three-models --out studies/three-models
description: BiDAF, DocQA and ALBERT side by side on SQuAD 2.0
paper: >-
  It prints a score on SQuAD 2.0 only for its BiDAF. Elsewhere, DocQA is published at 64.8 and albert-base-v2 at 82.1,
  with thresholds tuned on dev.
recipe: bidaf-squad2-paper
overrides:
  data.holdout: 0.05
  train.evaluations: 4
variants:
  bidaf:
  docqa: {recipe: docqa-squad2-paper}
  albert: {recipe: albert-squad2-paper}
published:
  bidaf: 61.2
