"""The words of a caption to boxes and pictures."""
