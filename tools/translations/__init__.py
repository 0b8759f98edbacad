"""Keep the Chinese edition's catalogues in step with the English."""
