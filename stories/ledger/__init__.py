"""The ledger as plain data: entries, threads that span chapters, and the continuity block."""
