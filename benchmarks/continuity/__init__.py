"""Scores the continuity check on a short book with planted errors. A model wrote and labelled all of it."""
