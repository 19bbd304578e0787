# qajax sweep distillation --out studies/distillation
description: A three-layer student on the same questions, with and without its teacher
recipe: distill-shallow
variants:
  labels:
    distill.teacher: null
  teacher:
