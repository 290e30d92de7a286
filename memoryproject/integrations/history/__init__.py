"""Keeps a stored conversation in step with the history that a client resends with each request."""
