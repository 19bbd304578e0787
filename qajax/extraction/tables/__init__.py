"""Reads and writes the tables of `extract` as workbooks, CSV and JSON Lines, with what people have changed in them."""

from qajax.extraction.tables.entries import Entry, version_of
from qajax.extraction.tables.files import read_table, write_table

__all__ = ["Entry", "read_table", "version_of", "write_table"]
