"""Measures questions per second against peers, and the time to the first training step."""
