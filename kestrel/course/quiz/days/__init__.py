"""A module for each day. Its `QUESTIONS` lists the day's generators."""
