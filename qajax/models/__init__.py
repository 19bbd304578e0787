"""Flax Linen modules, each with its config class."""
