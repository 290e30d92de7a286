"""Orders the candidate passages of a query. Pure functions on arrays, with no database access."""
