"""Builds the model request for a conversation's next reply. The entry point is `builder.build_prompt`."""
