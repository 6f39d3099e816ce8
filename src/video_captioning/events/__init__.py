"""A long video to timed events and a paragraph."""
