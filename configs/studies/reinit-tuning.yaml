# qajax sweep reinit-tuning --out studies/reinit-tuning
# Chooses the settings of the variant `partial` in the study `reinit`, without using the dev set.
description: Gentler and better-tuned resets of the shared layer, judged on the holdout alone
recipe: albert-squad2
overrides:
  data.eval: null
  train.evaluations: 4
variants:
  control:
  strength-0.1:
    surgery: {reinit: encoder/block_0/ffn_output/*, strength: 0.1}
  strength-0.25:
    surgery: {reinit: encoder/block_0/ffn_output/*, strength: 0.25}
  strength-0.5:
    surgery: {reinit: encoder/block_0/ffn_output/*, strength: 0.5}
  higher-rate:
    surgery.reinit: encoder/block_0/ffn_output/*
    optimizer.rate_scale: {encoder/block_0/ffn_output/*: 10}
  longer-warmup:
    surgery.reinit: encoder/block_0/ffn_output/*
    optimizer.warmup: 0.4
