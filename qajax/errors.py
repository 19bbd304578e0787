"""Defines the errors that users see as a single message, and helpers for wording those messages."""

import difflib
import reprlib
from collections.abc import Iterable, Sequence
from pathlib import Path

_LONGEST_VALUE, _LONGEST_LINE = 100, 1000

SHOWN_AS: dict[str, str] = {}
"""The start of a URL for each folder of local copies, so that a message names the file that the user knows."""


class QajaxError(Exception):
    """An error that the user can fix. The message names the file, the place and the cause."""

    def __init__(self, message: str) -> None:
        for folder, url in SHOWN_AS.items():
            message = message.replace(folder, url)
        # Long lines are shortened, because messages include paths and names as given, and a user may pass a whole
        # document in place of one.
        super().__init__("\n".join(shortened(line, _LONGEST_LINE) for line in message.split("\n")))


class UnavailableError(QajaxError, AttributeError):
    """Raised when a model is asked for what its sort does not have. As an `AttributeError`, it lets `hasattr` work."""


class DivergedError(QajaxError):
    """Raised when training reaches a non-finite value."""


class StoreError(QajaxError):
    """Raised when a bucket cannot be used. It says nothing of the files there, so none may be taken for damaged."""


class TakenOverError(StoreError):
    """Raised in a process whose run another process has resumed."""


def shortened(text: str, limit: int = _LONGEST_VALUE) -> str:
    """Returns `text` without its middle if it is longer than `limit`. Both ends help to recognize it."""
    return text if len(text) <= limit else f"{text[: limit * 2 // 3]}...{text[-(limit // 4) :]}"


def quoted(value: object) -> str:
    """Returns the `repr` of a user's value for use in a message, shortened and on one line."""
    try:
        spelled = repr(shortened(value)) if isinstance(value, str) else reprlib.repr(value)
    except ValueError:  # Python refuses to spell out a number with thousands of digits.
        return "a very long number"
    return shortened(spelled.replace("\n", " "), 2 * _LONGEST_VALUE)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Returns " Did you mean ...?" with the known name nearest to `name`, or an empty string if none is close."""
    nearest = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def first_few(names: Sequence[str], limit: int = 5) -> str:
    shown = ", ".join(map(shortened, names[:limit]))
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def fault_list(source: str, faults: Sequence[str], limit: int = 50) -> str:
    """Returns one message that lists a source's faults, so that the user need not fix them one run at a time."""
    if len(faults) == 1:
        return f"{source}: {faults[0]}"
    lines = [f"{source}: {len(faults):,} faults:", *faults[:limit]]
    if len(faults) > limit:
        lines.append(f"... and {len(faults) - limit:,} more")
    return "\n  ".join(lines)


def check_counts(**counts: int | None) -> None:
    """Checks arguments that are either None or a count."""
    for name, given in counts.items():
        if given is not None and (type(given) is not int or given < 1):
            raise QajaxError(f"{name} must be a whole number above 0, not {quoted(given)}.")


def install_command(extra: str) -> str:
    """Returns the command that adds an extra. It names the installed package, so pip looks for no other of ours."""
    is_slim = any(Path(__file__).parents[1].glob("qajax_slim-*.dist-info"))
    return f"pip install 'qajax{'-slim' * is_slim}[{extra}]'"


def first_line(error: BaseException) -> str:
    """Returns the first line of an error's message, or its type's name if it has none, to quote in a qajax message."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0]


def whole_message(error: BaseException) -> str:
    """Returns an error's message and that of its cause on one line, to quote in a qajax message.

    The first line of an error from the Hub is only a status. The reason comes after it.
    """
    lines = [line.strip() for each in (error, error.__cause__) if each for line in str(each).splitlines()]
    return " ".join(dict.fromkeys(filter(None, lines))) or first_line(error)
