"""A reader that is always right, to measure what windows, labels and decoding lose on their own."""

import numpy as np

from qajax.tasks.span_qa.decoding import WindowLogits, decode


def decode_gold_labels(windows, config):
    def logits():
        for index, length in enumerate(windows.lengths()):
            start, end = 10.0 * (np.arange(length) == windows.batch([index], 1, length).answer[0, :, None])
            yield WindowLogits(index, start, end, 0.0)

    return decode(windows, logits(), config)
