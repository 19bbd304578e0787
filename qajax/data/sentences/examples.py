"""The types that hold labelled sentences, whatever source they were read from."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from qajax.data.splits import TextKey, holdout_count
from qajax.errors import QajaxError, fault_list, first_few

log = logging.getLogger(__name__)


class Example(NamedTuple):
    id: str
    place: str
    texts: tuple[str, ...]
    options: tuple[str, ...]
    """The options of a multiple-choice example. Other tasks have none."""
    spellings: tuple[str, ...]
    """The ways to write the label: usually one, both name and number for a Hub class, and none if unlabelled."""


@dataclass(frozen=True)
class ExampleSet:
    source: str
    examples: Sequence[Example]

    def with_examples(self, examples: Sequence[Example]) -> Self:
        return replace(self, examples=examples)

    def without_faults(self, faults: Sequence[str], skip_bad: bool) -> Self:
        """Returns the set unchanged, after reporting the `faults` of rows that were already left out of it.

        The faults raise one error, or with `skip_bad` log one warning. An empty set is always an error.
        """
        if faults and not (skip_bad and self.examples):
            raise QajaxError(fault_list(self.source, faults))
        if not self.examples:
            raise QajaxError(f"{self.source}: holds no examples.")
        if faults:
            log.warning(fault_list(f"{self.source}: skipped {len(faults):,}", faults))
        return self

    def sample(self, limit: int | None, seed: int) -> Self:
        """Returns at most `limit` random examples, in their original order."""
        chosen = np.random.default_rng(seed).permutation(len(self.examples))[:limit]
        return self.with_examples([self.examples[index] for index in sorted(chosen)])

    def hold_out(self, fraction: float, seed: int, key: TextKey) -> tuple[Self, Self]:
        """Returns (train, holdout), split at random by each example's first text.

        Examples with the same first text stay together, because a premise often comes with several hypotheses.
        """
        firsts = list(dict.fromkeys(key(example.texts[0]) for example in self.examples))
        if len(firsts) < 2:
            raise QajaxError(
                f"{self.source}: all examples share one text, so none can be held out. "
                "Add examples, or set data.holdout to another file."
            )
        size = holdout_count(fraction, len(firsts))
        held = {firsts[index] for index in np.random.default_rng(seed).permutation(len(firsts))[:size]}
        return (
            self.with_examples([each for each in self.examples if key(each.texts[0]) not in held]),
            self.with_examples([each for each in self.examples if key(each.texts[0]) in held]),
        )

    def label_names(self) -> list[str]:
        """Returns the distinct labels in sorted order. Labels that differ only in case keep their first spelling."""
        names = {each.spellings[0].casefold(): each.spellings[0] for each in reversed(self.examples) if each.spellings}
        if len(names) < 2:
            raise QajaxError(
                f"{self.source}: a classifier needs two labels, but the examples have {first_few([*names]) or 'none'}."
            )
        return sorted(names.values(), key=lambda name: (len(name) if name.isdigit() else 0, name))

    def summary(self) -> dict[str, Any]:
        content = json.dumps([(each.id, each.texts, each.options, each.spellings) for each in self.examples])
        return {
            "source": self.source,
            "examples": len(self.examples),
            "sha256": hashlib.sha256(content.encode()).hexdigest(),
        }
