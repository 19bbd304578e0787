"""One loop for every model. Nothing here knows a model or a task."""
