"""Manuscript import and export."""
