"""The reader's own work: checking it from a chapter, keeping it, and running it."""
