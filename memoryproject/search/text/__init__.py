"""Pure functions on text. They need neither a database nor a model."""
