"""The Connect page under Settings."""
