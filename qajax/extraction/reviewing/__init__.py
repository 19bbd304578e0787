"""Reviews a table cell by cell: what to look at next, saving each correction, and learning from them."""
