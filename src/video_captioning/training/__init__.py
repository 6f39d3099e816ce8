"""Training: recipes, data, the feature cache and the losses. Needs the `train` extra."""

from importlib.util import find_spec

from ..extras import missing_extra

if not all(map(find_spec, ("datasets", "pydantic", "ruamel"))):
    raise missing_extra("Training", "train")
