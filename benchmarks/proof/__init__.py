"""Compares training with PyTorch and transformers, to show that a full run would be right."""
