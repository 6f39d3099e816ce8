"""Saving a pipeline whose code came with its model, so that the saved folder runs without this package too."""

import os
from pathlib import Path

from transformers import Pipeline
from transformers.dynamic_module_utils import custom_object_save

from .lexicon import LEXICON_NAME, lexicon_path


def save_remote_code(pipeline: Pipeline, folder: str | os.PathLike) -> None:
    """Add what transformers leaves out: it saves the model's modules, but not the pipeline's or their table."""
    if pipeline.model.config._auto_class is not None:
        custom_object_save(pipeline, folder)
        Path(folder, LEXICON_NAME).write_bytes(lexicon_path(pipeline.model.config).read_bytes())
