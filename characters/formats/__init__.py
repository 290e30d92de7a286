"""Parsers and serializers for other programs' file formats, as pure functions on bytes and plain data."""
