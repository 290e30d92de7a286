"""Prompt templates and the output model of each."""
