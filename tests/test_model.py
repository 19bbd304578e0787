import multiprocessing

import qajax
from qajax.params import fingerprint


def test_a_fresh_or_a_saved_model_can_be_sent_to_another_process(model, run):
    for sent in (model, qajax.load(run.folder)):
        queue = multiprocessing.get_context("spawn").Queue()
        queue.put(sent)
        received = queue.get(timeout=60)
        assert (received.config, fingerprint(received.params)) == (sent.config, fingerprint(sent.params))
        assert received.trained_on == sent.trained_on
