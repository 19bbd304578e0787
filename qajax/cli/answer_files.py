"""Writes the answers to a list of questions as JSON Lines, JSON or CSV."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qajax.errors import QajaxError
from qajax.outputs import write_json, write_json_lines, write_text
from qajax.spreadsheets import as_csv

Rows = list[dict[str, Any]]

_COLUMNS = "id question answer confidence calibrated source page start end sentence no_answer_score".split()  # noqa: SIM905


def writer_for(path: Path) -> Callable[[Path, Rows], None]:
    """Returns the function that writes the format which the file's name asks for."""
    writers = {".jsonl": write_json_lines, ".json": write_json, ".csv": _write_csv}
    if path.suffix.lower() not in writers:
        raise QajaxError(f"{path}: the name must end in one of {', '.join(writers)}, which says what to write.")
    return writers[path.suffix.lower()]


def _write_csv(path: Path, rows: Rows) -> None:
    listed = max(len(row.get("candidates", ())) for row in rows)
    parts = [(number, key) for number in range(listed) for key in ("text", "confidence", "source")]
    header = [*_COLUMNS, *(f"candidate_{number + 1}_{key}" for number, key in parts)]
    cells = [
        [
            *(row[key] for key in _COLUMNS),
            *(row["candidates"][number][key] if number < len(row["candidates"]) else None for number, key in parts),
        ]
        for row in rows
    ]
    # Without the byte-order mark, Excel would not read the file as UTF-8.
    write_text(path, "\ufeff" + as_csv([header, *cells]))
