# qajax sweep end-to-start --out studies/end-to-start
description: Letting DocQA's end state inform its start (the paper's section 4.2.1)
paper: It met a cycle in the gradient and has no result. Here the cycle is unrolled.
recipe: docqa-squad1-paper
overrides:
  train.evaluations: 6
variants:
  control:
  refined-start: {model.refine_start: true}
published:
  control: 80.48
