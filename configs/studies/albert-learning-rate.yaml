# qajax sweep albert-learning-rate --out studies/albert-learning-rate
description: ALBERT's learning rate (the paper's figure 12)
paper: Of these four rates, 6e-6 is best, ahead of the Retro-Reader's 2e-5. Its scores are only plotted.
recipe: albert-squad2-paper
overrides:
  train.evaluations: 4
grid:
  optimizer.learning_rate: ["2e-6", "6e-6", "2e-5", "6e-5"]
baseline: learning_rate=2e-5
