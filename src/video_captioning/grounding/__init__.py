"""Finds the words of a caption in its frames, and draws what it found."""
