"""The index that finds files and moments by text."""
