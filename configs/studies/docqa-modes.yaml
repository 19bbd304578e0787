# qajax sweep docqa-modes --out studies/docqa-modes
# It scores each question on its own paragraph. To reproduce Figure 4 of "When to Fold'em", give the runs to
# `qajax eval --paragraphs 15`.
description: DocQA's training modes (the paper's table 1)
paper: >-
  Given the right paragraph, four modes lie within 0.8 F1. Training took 5.6 hours (paragraph), 7.4 (no-answer),
  9.7 (shared-norm) and 8.5 (merge). It did not run the sigmoid mode.
recipe: docqa-squad1-paper
overrides:
  train.evaluations: 6
variants:
  paragraph:
  no-answer: {recipe: docqa-no-answer-paper}
  shared-norm: {recipe: docqa-shared-norm-paper}
  merge: {recipe: docqa-merge-paper}
  sigmoid: {recipe: docqa-sigmoid-paper}
published:
  paragraph: 80.48
  no-answer: 80.08
  shared-norm: 80.67
  merge: 79.88
