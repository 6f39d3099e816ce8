"""Training: recipes, data, the feature cache and the losses. Needs the `train` extra."""
