"""Times the page of `qajax review` in Chromium, on an invented table of 2,000 documents and 20 fields.

    python -m benchmarks.speed.review_page WORK

It needs Playwright, and `chromium` on the PATH. Each action is timed from its key until the page has painted the
result. Reviewing goes on for `--seconds`, with pauses in which the server writes the table and reads it again.
"""

import argparse
import random
import re
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

import qajax
from qajax.terminal.text import columns

_SENTENCES, _PAUSE_SECONDS = 250, 1.5
_PAINTED = """async () => {
    do await new Promise(requestAnimationFrame); while (document.querySelector("[aria-busy=true]"));
    await new Promise(setTimeout);
}"""


def invented_cells(folder: Path, documents: int, fields: list[qajax.Field]) -> Iterator[qajax.Cell]:
    """Writes documents of about 40,000 characters, and yields cells that quote a sentence and have three candidates."""
    draw = random.Random(0)
    words = ["".join(draw.choices("aeioubcdlmnrst", k=draw.randint(2, 9))) for _ in range(5000)]
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(documents):
        sentences = [" ".join(draw.choices(words, k=25)).capitalize() + "." for _ in range(_SENTENCES)]
        (path := folder / f"{number:04}.txt").write_text(text := "\n\n".join(sentences))
        for field in fields:
            confidence, is_found = round(draw.random(), 4), draw.random() < 0.7
            quotes = tuple(
                qajax.Value(each, start := text.index(each), start + len(each), None, confidence)
                for each in draw.sample(sentences, 3 + is_found)
            )
            yield qajax.Cell(
                source=str(path),
                field=field.name,
                status="found" if is_found else "absent",
                values=quotes[:is_found],
                candidates=quotes[is_found:],
                confidence=confidence,
                needs_review=confidence < 0.3,
            )


def actions(page: Page, seconds: float) -> dict[str, list[float]]:
    times = defaultdict[str, list[float]](list)

    def press(action: str, *keys: str) -> None:
        for key in keys:
            start = time.perf_counter()
            page.keyboard.press(key)
            page.evaluate(_PAINTED)
            times[action].append(time.perf_counter() - start)

    press("scroll a screen", *["PageDown"] * 20)
    press("sort", *"s" * 8)
    press("filter", *"g" * 10)
    page.keyboard.press("/")
    press("search, a letter", *"stone", *["Backspace"] * 5)
    page.keyboard.press("Escape")
    press("open a cell", *"n" * 10)
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        press("save and open the next", "Enter")
        time.sleep(_PAUSE_SECONDS)
    return times


def measured(table: Path, seconds: float) -> dict[str, list[float]]:
    command = [sys.executable, "-m", "qajax", "review", str(table), "--no-browser"]
    with sync_playwright() as playwright, subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr
        start = time.perf_counter()
        address = next(found[0] for line in server.stderr if (found := re.search(r"http\S+", line)))
        times = {"start the command": [time.perf_counter() - start]}
        try:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            start = time.perf_counter()
            page.goto(address)
            page.wait_for_selector(".cell")
            times |= {"load the page": [time.perf_counter() - start]} | actions(page, seconds)
        finally:
            server.send_signal(signal.SIGINT)
            start = time.perf_counter()
            server.communicate()
    assert server.returncode == 0
    return times | {"stop the command": [time.perf_counter() - start]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--documents", type=int, default=2000)
    parser.add_argument("--formats", nargs="+", default=["jsonl", "csv", "xlsx"])
    parser.add_argument("--seconds", type=float, default=90)
    options = parser.parse_args()
    fields = [qajax.Field(f"Field {number}", f"What is said of topic {number}?") for number in range(20)]
    rows = [("format", "action", "times", "median seconds", "slowest")]
    for ending in options.formats:
        if not (table := options.work / f"table-{options.documents}.{ending}").exists():
            qajax.write_table(invented_cells(options.work / "documents", options.documents, fields), fields, table)
        for action, times in measured(table, options.seconds).items():
            rows.append((ending, action, str(len(times)), f"{statistics.median(times):.3f}", f"{max(times):.3f}"))
    print(columns(rows, numeric=(2, 3, 4)))


if __name__ == "__main__":
    main()
