"""Loop transforms, each beside the plain loop that it improves."""
