"""The chapter editor: autosaves and suggestions. Neither changes the published text."""
