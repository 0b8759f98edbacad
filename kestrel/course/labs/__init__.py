"""Ready-made apparatus and material that single chapters use."""
