"""Finding out what this machine has, and what it can do."""
