"""The errors that reach users as one message, and the wording they share."""

import difflib
from collections.abc import Iterable, Sequence


class QajaxError(Exception):
    """Something the user can put right. The message names the file, the place and the cause."""


class DivergedError(QajaxError):
    """Training reached a non-finite value."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, with a leading space; empty when none is near."""
    nearest = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def first_few(names: Sequence[str], limit: int = 5) -> str:
    shown = ", ".join(names[:limit])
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
