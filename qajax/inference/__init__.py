"""Using a trained model: answers, scores and exports."""
