"""Where data lies in memory, and what the caches make of it."""
