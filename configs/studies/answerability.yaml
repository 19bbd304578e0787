# qajax sweep answerability --out studies/answerability
# By default the head is trained but has no say in abstaining, so it can help only through the encoder that it shares.
description: The answerability head, untrained, trained, and with a say in abstaining
recipe: albert-squad2
variants:
  untrained:
    loss.weights.answerability: 0
  trained:
  heard:
    decoding.fit_weight: true
