"""Damage a cache folder and kill its writer, on purpose."""
