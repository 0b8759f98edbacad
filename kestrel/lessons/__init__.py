"""What the chapters experiment on. A lesson may use the engine; the engine uses no lesson."""
