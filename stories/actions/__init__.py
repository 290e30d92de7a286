"""Write operations on stories."""
