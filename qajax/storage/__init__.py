"""Models as values, and the folders that hold them."""
