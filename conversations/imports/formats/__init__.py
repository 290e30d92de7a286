"""Parsers for other programs' chat files. They do not access the database."""
