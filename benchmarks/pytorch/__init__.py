"""qajax's models in PyTorch. They are the peers in the benchmarks and the references in the parity tests."""
