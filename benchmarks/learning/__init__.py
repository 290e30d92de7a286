"""Measures the precision and recall of fact and profile extraction on model-labelled turns."""
