"""Fetching the frozen backbones that a thin checkpoint names."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download, try_to_load_from_cache
from huggingface_hub.errors import LocalEntryNotFoundError
from torch import Tensor
from transformers import AutoModel, SiglipVisionModel
from transformers.utils.logging import set_tqdm_hook

from ..configuration_video_captioning import VideoCaptioningConfig

logger = logging.getLogger(__name__)

WEIGHT_FILES = ["config.json", "model*.safetensors", "model.safetensors.index.json"]


class VisionTower(SiglipVisionModel):
    """Loads the image half of a SigLIP checkpoint without reporting the text half as unexpected."""

    _keys_to_ignore_on_load_unexpected = (r"^text_model\.", r"^logit_")


@contextmanager
def without_progress_bars() -> Iterator[None]:
    """Hide transformers' bars for reading and writing weights, which take under a second here."""
    previous = set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **{**kwargs, "disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(previous)


def fetch_backbone(name: str, revision: str | None, **hub_options: Any) -> Path:
    """The folder with a backbone's weights. A download is announced with its size before it starts."""
    if Path(name).is_dir():
        return Path(name)
    cached = [
        try_to_load_from_cache(name, file_name, cache_dir=hub_options.get("cache_dir"), revision=revision)
        for file_name in ("config.json", "model.safetensors")
    ]
    if all(isinstance(path, str) for path in cached):
        return Path(str(cached[0])).parent
    options = {"revision": revision, "allow_patterns": WEIGHT_FILES, **hub_options}
    try:
        if not hub_options.get("local_files_only"):
            files = snapshot_download(name, dry_run=True, **options)
            if size := sum(file.file_size for file in files if file.will_download):
                logger.warning("Downloading %s from the Hugging Face Hub (%.0f MB, only once).", name, size / 1e6)
        return Path(snapshot_download(name, **options))
    except LocalEntryNotFoundError as error:
        raise OSError(f"The backbone {name} is not on this machine yet, and it could not be downloaded.") from error


def backbone_weights(config: VideoCaptioningConfig, **hub_options: Any) -> dict[str, Tensor]:
    """Both backbones' weights, mapped from disk, under the names they have in a model without an adapter."""
    weights: dict[str, Tensor] = {}
    for prefix, model_class, name, revision in (
        ("vision_model", VisionTower, config.vision_backbone, config.vision_revision),
        ("language_model", AutoModel, config.text_backbone, config.text_revision),
    ):
        folder = fetch_backbone(str(name), revision, **hub_options)
        with without_progress_bars():
            weights.update(model_class.from_pretrained(folder).state_dict(prefix=f"{prefix}."))
    return weights
