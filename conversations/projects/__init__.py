"""Projects, and the partitions of memory that isolated projects make."""
