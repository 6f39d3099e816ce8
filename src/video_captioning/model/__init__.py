"""The parts of the captioning model."""
