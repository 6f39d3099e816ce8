"""Running the frozen encoder once over videos and sentences, into the cache."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import PartialState
from tqdm.auto import tqdm

from ..fast import fast_model
from ..model.backbones import fetch_backbone
from ..model.features import encode_frames
from ..model.text_tower import SentenceEncoder, as_siglip_reads
from ..modeling_video_captioning import VideoCaptioningModel
from ..processing_video_captioning import VideoCaptioningProcessor
from ..reader import VideoError
from .cache import FeatureCache, digest

# Raise this when the reader or the encoding changes what a file's features are.
FEATURES_VERSION = "1"
FRAMES_PER_BATCH = 16
SENTENCES_PER_BATCH = 64

Media = Path | bytes


class Embedder:
    """Fills the cache. A key covers the content, the encoder's weights and the sampling, never a name or date."""

    def __init__(
        self, model: VideoCaptioningModel, processor: VideoCaptioningProcessor, cache: FeatureCache, num_frames: int
    ) -> None:
        self.model, self.processor, self.cache, self.num_frames = model, processor, cache, num_frames
        self.state = PartialState()

    def video_key(self, media: Media) -> bytes:
        content = _file_hash(media) if isinstance(media, Path) else hashlib.sha256(media).digest()
        return digest(self._vision_fingerprint, content)

    def sentence_key(self, sentence: str) -> bytes:
        return digest(self._text_fingerprint, as_siglip_reads(sentence))

    @torch.no_grad()
    def embed_video(self, media: Media, num_frames: int | None = None) -> bytes:
        """Cache a video's `frames` and `regions`, and return their key. A long video gives its own `num_frames`."""
        if isinstance(media, Path) and not media.is_file():
            raise VideoError(f"{media}: no such file")
        key = digest(self.video_key(media), str(num_frames)) if num_frames else self.video_key(media)
        if key not in self.cache:
            pixels = self.processor.to_pixels(self.processor.read(media, num_frames or self.num_frames).frames)
            encoder, grid = self._encoder, self.model.config.region_grid
            parts = [
                encode_frames(encoder, part.to(self.state.device), grid) for part in pixels.split(FRAMES_PER_BATCH)
            ]
            arrays = {name: torch.cat([getattr(part, name) for part in parts]) for name in ("frames", "regions")}
            self.cache.update([(key, {name: array.cpu().numpy() for name, array in arrays.items()})])
        return key

    def store_embeds(self, embeds: Any) -> bytes:
        """Cache frame embeddings that were computed elsewhere, and return their key."""
        frames, size = np.atleast_2d(np.asarray(embeds, dtype=np.float32)), len(self.model.image_mean)
        if frames.ndim != 2 or frames.shape[1] != size:
            raise VideoError(f"embeds must have the shape (frames, {size}), not {frames.shape}")
        key = digest("embeds", frames.tobytes())
        if key not in self.cache:
            self.cache.update([(key, {"frames": frames})])
        return key

    @torch.no_grad()
    def embed_sentences(self, sentences: Sequence[str]) -> list[bytes]:
        """Cache each sentence as a video of one frame, and return the keys."""
        keys = [self.sentence_key(sentence) for sentence in sentences]
        missing = [pair for pair in dict(zip(keys, sentences, strict=True)).items() if pair[0] not in self.cache]
        if not missing:
            return keys
        encoder = SentenceEncoder(self.model.config, self.state.device)
        batches = [
            missing[start : start + SENTENCES_PER_BATCH] for start in range(0, len(missing), SENTENCES_PER_BATCH)
        ]
        for index in self.shared_progress(len(batches), "Embedding sentences"):
            if batch := {key: text for key, text in batches[index] if key not in self.cache}:
                embeds = encoder(list(batch.values())).cpu().numpy()
                self.cache.update((key, {"frames": row[None]}) for key, row in zip(batch, embeds, strict=True))
        return keys

    def shared_progress(self, count: int, description: str) -> Any:
        """Every index, from a different start in each process, so that each finds the others' work cached."""
        order = np.roll(np.arange(count), -(count * self.state.process_index // self.state.num_processes))
        return tqdm(order.tolist(), description, delay=2, disable=not self.state.is_local_main_process)

    @cached_property
    def _encoder(self) -> Any:
        """On a CPU, the int8 encoder that the pipeline runs."""
        self.model.vision_model.to(self.state.device)
        return fast_model(self.model).vision_model

    @cached_property
    def _vision_fingerprint(self) -> bytes:
        config = self.model.config
        vision = config.vision_config
        settings = (self.num_frames, config.region_grid, vision.num_attention_heads, vision.hidden_act)
        weights = (weight.cpu().numpy().tobytes() for weight in self.model.vision_model.state_dict().values())
        return digest(FEATURES_VERSION, repr(settings), *(digest(weight) for weight in weights))

    @cached_property
    def _backbone_folder(self) -> Path:
        return fetch_backbone(str(self.model.config.vision_backbone), self.model.config.vision_revision)

    @cached_property
    def _text_fingerprint(self) -> bytes:
        files = [self._backbone_folder / "config.json", *sorted(self._backbone_folder.glob("*.safetensors"))]
        return digest(FEATURES_VERSION, "text", *map(_file_hash, files))


def _file_hash(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
