"""The text half of SigLIP, which puts sentences in the frames' space. Captioning never loads it."""

from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import AutoTokenizer, SiglipTextModel

from ..configuration_video_captioning import VideoCaptioningConfig
from .backbones import fetch_backbone, without_progress_bars

MAX_TOKEN_CHARACTERS = 50


class TextTower(SiglipTextModel):
    """Loads the text half of a SigLIP checkpoint without reporting the image half as unexpected."""

    _keys_to_ignore_on_load_unexpected = (r"^vision_model\.", r"^logit_")


class SentenceEncoder:
    """The text tower and tokenizer of a model's vision backbone. On a CPU the weights stay mapped from disk."""

    def __init__(self, config: VideoCaptioningConfig, device: torch.device, cache_dir: str | None = None) -> None:
        name, revision = config.vision_backbone, config.vision_revision
        if name is None:
            raise ValueError("This model names no vision_backbone, so it has no text tower.")
        with without_progress_bars():
            self.tower = TextTower.from_pretrained(fetch_backbone(name, revision, cache_dir=cache_dir)).to(device)
        # Given no config, this would load the whole SigLIP's, which warns about token ids that are never used.
        self.tokenizer = AutoTokenizer.from_pretrained(
            name, revision=revision, cache_dir=cache_dir, config=self.tower.config
        )

    def check_length(self, sentence: str) -> None:
        """Refuse a sentence whose end the tower would not read."""
        limit = self.tower.config.max_position_embeddings
        text = as_siglip_reads(sentence[: limit * MAX_TOKEN_CHARACTERS])
        if len(sentence) > limit * MAX_TOKEN_CHARACTERS or len(self.tokenizer(text, verbose=False).input_ids) > limit:
            raise ValueError(f"{sentence[:40]!r}... is longer than the {limit} tokens that the text encoder reads.")

    @torch.no_grad()
    def __call__(self, sentences: Sequence[str]) -> Tensor:
        """Embeddings, (sentences, size), neither centred nor normalised."""
        # SigLIP pools the last position, so it needs the full padding that it was trained with.
        length = self.tower.config.max_position_embeddings
        texts = [as_siglip_reads(sentence) for sentence in sentences]
        tokens = self.tokenizer(texts, padding="max_length", max_length=length, truncation=True)
        return self.tower(torch.tensor(tokens.input_ids, device=self.tower.device)).pooler_output


def as_siglip_reads(sentence: str) -> str:
    return " ".join(sentence.lower().split())
