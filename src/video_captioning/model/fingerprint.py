"""Short hashes that tell models apart: by their weights, their decoding settings or their embeddings."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedConfig

from ..bundled import BUNDLED_MODEL, BUNDLED_NAME
from ..configuration_video_captioning import VideoCaptioningConfig
from .checkpoints import is_backbone_weight

# These say where a model's parts are and what it may be asked. Any other field may change a caption's words.
_NOT_DECODING = (
    *("format_version", "self_contained", "skills", "transformers_version", "vision_config", "text_config"),
    *("vision_backbone", "vision_revision", "text_backbone", "text_revision"),
)


def fingerprint(model: Any) -> str:
    """A name that changes with the weights, such as "bundled@3fa2b1c4". Backbones that are only named are not read."""
    is_thin = not getattr(model.config, "self_contained", True)
    weights = (weight for name, weight in model.state_dict().items() if not (is_thin and is_backbone_weight(name)))
    name = BUNDLED_NAME if model.name_or_path == BUNDLED_MODEL else Path(model.name_or_path).resolve().name
    return f"{name.lstrip('=+-@')}@{_hash(weights)}"  # those characters would start a spreadsheet formula


def decoding_fingerprint(model: Any, options: Mapping[str, Any]) -> str:
    """A hash of a model's `generation_config`, the caller's options of `generate`, and the model's own settings.

    A setting at its default is left out, so that a release can add one without changing any hash.
    """
    settings = model.generation_config.to_diff_dict() | dict(options)
    if model.config.model_type == VideoCaptioningConfig.model_type:
        inherited = {field.name for field in fields(PreTrainedConfig)}
        for field in fields(VideoCaptioningConfig):
            value = getattr(model.config, field.name)
            if field.name not in (*inherited, *_NOT_DECODING) and _as_json(value) != _as_json(field.default):
                settings[field.name] = value
    kept = {name: value for name, value in settings.items() if name not in _NOT_DECODING and name[0] != "_"}
    return _hash((), _as_json(kept))


def encoder_fingerprint(model: Any) -> str:
    """A name for all that makes two models' embeddings comparable: the image encoder and the two means."""
    config, weights = model.config, [model.image_mean, model.text_mean]
    if config.self_contained:
        weights += model.vision_model.state_dict().values()
    # A Hub commit names the weights wherever they are fetched from.
    backbone = "" if config.self_contained else config.vision_revision or config.vision_backbone
    return f"encoder@{_hash((weight.bfloat16() for weight in weights), backbone)}"  # the coarsest of the dtypes


def _as_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=str)


def _hash(weights: Iterable[Tensor], text: str = "") -> str:
    digest = hashlib.sha256(text.encode(errors="backslashreplace"))
    for weight in weights:
        digest.update(weight.cpu().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:8]
