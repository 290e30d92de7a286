"""Text analysis, embedding and ranking, for every app that searches text."""
