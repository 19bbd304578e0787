"""The training loop that every model shares. Nothing in this package depends on a particular model or task."""
