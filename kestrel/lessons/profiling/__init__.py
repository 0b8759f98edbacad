"""Other people's tools for finding a bottleneck: cachegrind and perf."""
