"""The machine and the process that qajax runs in."""
