"""The steps of a run. Each calls a model once and returns a function that saves the result."""
