"""Makes clauses of a field's best sentences. A clause is a run of them."""

import numpy as np
from jaxtyping import Float

from qajax.extraction.finding.confidence import MOST_FOUND
from qajax.extraction.finding.sentences import Found, Sentences

_MOST_SENTENCES = 30


def best_clauses(
    sentences: Sentences, log_odds: Float[np.ndarray, "sentences"], joining: Float[np.ndarray, "4"]
) -> list[Found]:
    """Returns the best sentences, each grown for as long as the next one is likely to belong to the same clause.

    `joining` has the weights of a logistic regression on `joining_inputs`.
    """
    found, taken = list[Found](), set[int]()
    for best in np.argsort(-log_odds, kind="stable").tolist():
        if best in taken:
            continue
        run = [best]
        for step in (1, -1):
            at = best
            while 0 <= at + step < len(sentences) and at + step not in taken and len(run) < _MOST_SENTENCES:
                if joining_inputs(sentences, log_odds, at, at + step) @ joining <= 0:
                    break
                run.append(at := at + step)
        taken.update(run)
        found.append(Found(int(sentences.spans[min(run), 0]), int(sentences.spans[max(run), 1]), float(log_odds[best])))
        if len(found) == MOST_FOUND:
            break
    return found


def joining_inputs(
    sentences: Sentences, log_odds: Float[np.ndarray, "sentences"], inside: int, neighbour: int
) -> Float[np.ndarray, "4"]:
    earlier, later = sorted((inside, neighbour))
    gap = sentences.document.text[sentences.spans[earlier, 1] : sentences.spans[later, 0]]
    return np.array([log_odds[neighbour] / 3 + 1, gap.count("\n") > 1, neighbour < inside, 1])
