# qajax sweep docqa-averaging --out studies/docqa-averaging
description: DocQA's weight averaging (the paper's table 3)
paper: It tried decays of 0.999 and 0.9 in paragraph mode, and printed only the better score, 80.48, without saying whose.
recipe: docqa-squad1-paper
overrides:
  train.evaluations: 6
variants:
  decay-0.999: {optimizer.average_decay: 0.999}
  decay-0.9: {optimizer.average_decay: 0.9}
  no-averaging: {optimizer.average_decay: null}
