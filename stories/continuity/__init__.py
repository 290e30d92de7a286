"""The continuity check, which flags sentences that conflict with the book so far."""
