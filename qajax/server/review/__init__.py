"""Serves the page of `qajax review`. The page itself is in `page/`, as plain files that need no build."""
