"""Derives an ONNX graph from a model's forward pass, and runs it. Only `convert.py` and its rules import JAX."""
