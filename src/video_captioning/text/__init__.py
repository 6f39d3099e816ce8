"""Strings and timed text. Nothing here imports torch."""
