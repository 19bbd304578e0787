"""Refuses a question that a model could not read whole, since cutting it could remove the very thing asked."""

from collections.abc import Sequence

from qajax.data.tokenizers.tokens import Tokenizer
from qajax.ensemble import Ensemble, Member
from qajax.errors import QajaxError, fault_list

# So little text at once stays out of the token cache, which is on the disk.
_QUESTIONS_AT_ONCE = 1000
_LONGEST_TOKENIZED = 30_000  # SQuAD's longest question has 25,651 characters, nearly all of them spaces.


def length_faults(
    model: Member | Ensemble, questions: Sequence[str], limits: Sequence[int] | None = None
) -> dict[int, str]:
    """Returns a sentence for each question that is too long for any member of `model`, by the question's index.

    `limits` has a number of tokens for each member, in place of its own `windows.longest_question`.
    """
    limits = limits or [member.settings.windows.longest_question for member in model.members]
    faults: dict[int, str] = {}
    # The lowest limit comes first, so that it is the one that a message gives.
    for limit, member in sorted(zip(limits, model.members, strict=True), key=lambda pair: pair[0]):
        for index, (length, unit) in enumerate(_lengths(member.tokenizer, questions)):
            if length > limit:
                faults.setdefault(
                    index, f"The question has {length:,} {unit}, and the model's limit is {limit:,} tokens. Shorten it."
                )
    return dict(sorted(faults.items()))


def refuse_long_questions(
    model: Member | Ensemble,
    questions: Sequence[str],
    source: str = "The questions",
    places: Sequence[str] | None = None,
    limits: Sequence[int] | None = None,
) -> None:
    """Raises one error that lists the questions that are too long, each with its place in `source`.

    Without `places`, a question among several is named by its index. `limits` is as for `length_faults`.
    """
    if not (faults := length_faults(model, questions, limits)):
        return
    if places is None and len(questions) == 1:
        raise QajaxError(faults[0])
    placed = [f"{places[index] if places else f'index {index}'}: {fault}" for index, fault in faults.items()]
    raise QajaxError(fault_list(source, placed))


def _lengths(tokenizer: Tokenizer, questions: Sequence[str]) -> list[tuple[int, str]]:
    """Returns each question's length with its unit. A huge one is measured in characters, to refuse it quickly."""
    lengths = []
    for first in range(0, len(questions), _QUESTIONS_AT_ONCE):
        chunk = questions[first : first + _QUESTIONS_AT_ONCE]
        encoded = tokenizer.encode([text if len(text) <= _LONGEST_TOKENIZED else "" for text in chunk])
        lengths += [
            (len(tokens.ids), "tokens") if len(text) <= _LONGEST_TOKENIZED else (len(text), "characters")
            for text, tokens in zip(chunk, encoded, strict=True)
        ]
    return lengths
