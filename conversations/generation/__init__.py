"""Streaming text from a model: replies, and drafts of the user's next message."""
