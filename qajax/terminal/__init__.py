"""Makes text safe to print, and reports and draws progress."""
