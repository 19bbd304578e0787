"""Opens and writes runs and exports, in any store."""
