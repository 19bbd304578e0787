"""A task joins data, a model, a loss and a metric for the training loop."""
