"""The simple engines of days 17 to 20: one sequence at a time, in plain PyTorch."""
