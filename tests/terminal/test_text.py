from qajax.terminal.text import columns


def test_columns_align_wide_characters_and_keep_every_cell_as_text(monkeypatch):
    # rich would take this for a terminal of 80 columns.
    monkeypatch.setenv("TERM", "dumb")
    monkeypatch.setenv("FORCE_COLOR", "1")
    long = "word " * 400 + "end"
    table = columns([("[bold]x", "1", ""), ("\u6771\u4eac", "10.5", long), ("\x1b[0m", "", ":smile:")], numeric=(1,))
    assert table.splitlines() == ["[bold]x     1", f"\u6771\u4eac     10.5  {long}", "\\x1b[0m        :smile:"]
