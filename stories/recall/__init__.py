"""Search a book by meaning, for drafts, checks, questions and the characters made from its cast."""
