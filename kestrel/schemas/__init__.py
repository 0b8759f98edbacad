"""Turn JSON schemas into the grammars that llguidance enforces (day 23)."""
