"""Fetching and loading pretrained models: the backbones that a thin checkpoint names, Whisper and the judge."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, constants, get_cached_repo_tree, snapshot_download
from huggingface_hub.errors import CachedRepoTreeNotFoundError, LocalEntryNotFoundError, OfflineModeIsEnabled
from huggingface_hub.utils import httpx
from torch import Tensor
from tqdm import tqdm
from transformers import AutoModel, SiglipVisionModel
from transformers.utils.logging import set_tqdm_hook

from ..configuration_video_captioning import VideoCaptioningConfig

logger = logging.getLogger(__name__)

# One file, or shards and their index. Variants such as model.fp32-00001-of-00002.safetensors are left out.
WEIGHT_FILES = ["config.json", "model.safetensors*", "model-*-of-*.safetensors"]
# A tokenizer's vocabulary: in one file or, where a repository has none of those, in the older formats.
VOCABULARY_FILES = ["tokenizer.json", "spiece.model"]
OLDER_VOCABULARY_FILES = ["vocab.json", "vocab.txt", "tokenizer.model"]
OLDER_COMPANION_FILES = ["merges.txt", "added_tokens.json", "special_tokens_map.json"]
_NOT_DOWNLOADED = "is not on this machine yet, and it could not be downloaded"
MAX_TIMEOUT_SECONDS = (2**31 - 1) // 1000  # 24 days: the system counts a wait's milliseconds in 32 bits


def limit_hub_timeouts() -> None:
    """Users of a mirror may set timeouts of years, on which httpcore2 2.19 raises OverflowError as it connects."""
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, MAX_TIMEOUT_SECONDS)


limit_hub_timeouts()  # on import, as transformers fetches a checkpoint's config before any of our code runs


class VisionTower(SiglipVisionModel):
    """The image half of a SigLIP checkpoint, which loads without reporting the text half as unexpected."""

    _keys_to_ignore_on_load_unexpected = (r"^text_model\.", r"^logit_")


@contextmanager
def without_progress_bars() -> Iterator[None]:
    """Hide transformers' bars for reading and writing weights, which take under a second here."""
    previous = set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **{**kwargs, "disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(previous)


def load_pretrained(model_class: Any, folder: Path, **options: Any) -> Any:
    """A model from a folder, without the kernels that transformers would fetch from the Hub on a GPU."""
    with without_progress_bars():
        return model_class.from_pretrained(folder, use_kernels=False, **options)


def fetch_backbone(name: str, revision: str | None, **hub_options: Any) -> Path:
    """The folder with a model's weights, or with the files in `allow_patterns`.

    Once they are cached, no network call is made. A download is announced with its size before it starts.
    """
    if Path(name).is_dir():
        return Path(name)
    options = {"revision": revision, "allow_patterns": WEIGHT_FILES, **hub_options}
    local_files_only = options.pop("local_files_only", False)
    with suppress(CachedRepoTreeNotFoundError, LocalEntryNotFoundError):
        # Without the repository's listing, huggingface_hub would take any part of a snapshot for the whole.
        get_cached_repo_tree(name, revision=revision, cache_dir=options.get("cache_dir"))
        return Path(snapshot_download(name, local_files_only=True, **options))
    obstacle = "local_files_only is set" if local_files_only else _announce_download(name, options)
    try:
        return Path(snapshot_download(name, local_files_only=bool(obstacle), **options))
    except (LocalEntryNotFoundError, httpx.TransportError) as error:
        raise OSError(f"{name} {_NOT_DOWNLOADED}: {obstacle or error}") from None


def fetch_with_tokenizer(name: str, revision: str | None, other_files: Sequence[str] = (), **hub_options: Any) -> Path:
    """The folder with a model's weights and tokenizer. Given no vocabulary, transformers would make an empty one."""
    patterns = [*WEIGHT_FILES, "tokenizer_config.json", *other_files]
    for vocabularies, companions in ((VOCABULARY_FILES, []), (OLDER_VOCABULARY_FILES, OLDER_COMPANION_FILES)):
        folder = fetch_backbone(name, revision, allow_patterns=[*patterns, *vocabularies, *companions], **hub_options)
        if any((folder / file).is_file() for file in vocabularies):
            return folder
    if Path(name).is_dir():
        raise OSError(f"The folder {name} has no tokenizer: it lacks a vocabulary file such as tokenizer.json.")
    raise OSError(f"The tokenizer of {name} {_NOT_DOWNLOADED}.")


def _announce_download(name: str, options: dict[str, Any]) -> str | None:
    """Log the size of what will be downloaded. If the Hub cannot be reached, return the reason."""
    try:
        # One request fails at once, where the download would try each file again for most of a minute.
        HfApi().repo_info(name, revision=options["revision"], token=options.get("token"))
        files = snapshot_download(name, dry_run=True, tqdm_class=_HiddenBar, **options)
    except (httpx.TransportError, OfflineModeIsEnabled) as error:
        return f"the Hugging Face Hub cannot be reached ({error})"
    except OSError:  # a refusal, which the download explains unless the cache has the files
        return None
    if megabytes := round(sum(file.file_size for file in files if file.will_download) / 1e6):
        logger.warning("Downloading %s from the Hugging Face Hub (%d MB, only once).", name, megabytes)
    return None


class _HiddenBar(tqdm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs | {"disable": True})


def backbone_weights(config: VideoCaptioningConfig, **hub_options: Any) -> dict[str, Tensor]:
    """Both backbones' weights, mapped from disk, under the names they have in a model without an adapter."""
    weights: dict[str, Tensor] = {}
    for prefix, model_class, name, revision in (
        ("vision_model", VisionTower, config.vision_backbone, config.vision_revision),
        ("language_model", AutoModel, config.text_backbone, config.text_revision),
    ):
        folder = fetch_backbone(str(name), revision, **hub_options)
        weights.update(load_pretrained(model_class, folder).state_dict(prefix=f"{prefix}."))
    return weights
