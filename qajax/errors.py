"""The errors that reach users as one message, and the wording they share."""

import difflib
import reprlib
from collections.abc import Iterable, Sequence

_LONGEST_VALUE, _LONGEST_LINE = 100, 1000


class QajaxError(Exception):
    """Something the user can put right. The message names the file, the place and the cause."""

    def __init__(self, message: str) -> None:
        # Paths and names stand in messages unquoted, and a whole document may be given in place of one.
        super().__init__("\n".join(shortened(line, _LONGEST_LINE) for line in message.split("\n")))


class DivergedError(QajaxError):
    """Training reached a non-finite value."""


def shortened(text: str, limit: int = _LONGEST_VALUE) -> str:
    """Returns `text` without its middle if it is longer than `limit`. Both ends help to recognize it."""
    return text if len(text) <= limit else f"{text[: limit * 2 // 3]}...{text[-(limit // 4) :]}"


def quoted(value: object) -> str:
    """Returns a user's value as a message shows it: as Python spells it, on one line, and never long."""
    try:
        spelled = repr(shortened(value)) if isinstance(value, str) else reprlib.repr(value)
    except ValueError:  # Python refuses to spell out a number with thousands of digits.
        return "a very long number"
    return shortened(spelled.replace("\n", " "), 2 * _LONGEST_VALUE)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, with a leading space; empty when none is near."""
    nearest = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def first_few(names: Sequence[str], limit: int = 5) -> str:
    shown = ", ".join(map(shortened, names[:limit]))
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def fault_list(source: str, faults: Sequence[str], limit: int = 50) -> str:
    """All of a source's faults as one message, so that the user need not mend them one run at a time."""
    if len(faults) == 1:
        return f"{source}: {faults[0]}"
    lines = [f"{source}: {len(faults):,} faults:", *faults[:limit]]
    if len(faults) > limit:
        lines.append(f"... and {len(faults) - limit:,} more")
    return "\n  ".join(lines)


def first_line(error: BaseException) -> str:
    """A library's error, cut down to fit inside one of our messages."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0]
