"""Opens and writes runs and exports, in every format that has been released."""
