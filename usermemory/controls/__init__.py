"""Operations on all kinds of memory: pausing, learning from history, and forgetting."""
