"""Code that exists only to make one platform fast. Each function has a plain meaning that a model can rely on."""
