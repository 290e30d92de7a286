"""Scores the answers to 100 model-labelled everyday questions about a year of model-written history."""
