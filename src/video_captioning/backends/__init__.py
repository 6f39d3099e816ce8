"""A request to results, for each kind of model."""
