"""What every layer may use: this machine, its limits, rounding up, and the old names."""
