"""A name for a model that changes whenever its weights do, since a folder can be trained again."""

import hashlib
from pathlib import Path
from typing import Any

import torch

from ..bundled import BUNDLED_MODEL, BUNDLED_NAME
from .checkpoints import is_backbone_weight


def fingerprint(model: Any) -> str:
    """Such as "bundled@3fa2b1c4". Backbones that a checkpoint only names are not read."""
    is_thin, weights = not getattr(model.config, "self_contained", True), hashlib.sha256()
    for name, weight in model.state_dict().items():
        if not (is_thin and is_backbone_weight(name)):
            weights.update(weight.cpu().flatten().view(torch.uint8).numpy())
    name = BUNDLED_NAME if model.name_or_path == BUNDLED_MODEL else Path(model.name_or_path).resolve().name
    return f"{name.lstrip('=+-@')}@{weights.hexdigest()[:8]}"  # those characters would start a spreadsheet formula
