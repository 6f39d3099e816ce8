"""The caption and event files of data sets."""
