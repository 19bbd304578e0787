# qajax sweep distillation --out studies/distillation
description: A three-layer student on the same questions, with and without its teacher
recipe: distill-shallow
overrides:
  # Only the taught variant would get added questions, and their effect would be credited to the teacher.
  data.min_unanswerable: 0
variants:
  labels:
    distill.teacher: null
  teacher:
