"""Uses trained models to answer questions, classify and generate text, and scores them."""
