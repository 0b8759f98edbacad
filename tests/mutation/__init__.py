"""Spoil each reference answer in small ways, and see whether its check notices."""
