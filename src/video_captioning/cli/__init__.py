"""The command line. Every command calls the pipeline."""
