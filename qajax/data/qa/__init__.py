"""Turns records into questions with contexts and answer spans, and splits them for training."""
