"""The search index: keeping it consistent with chats and documents, and querying it."""
