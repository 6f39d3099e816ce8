"""The text half of SigLIP, which puts sentences in the frames' space. Captioning never loads it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import AutoTokenizer, SiglipTextModel

from ..configuration_video_captioning import VideoCaptioningConfig
from .backbones import fetch_with_tokenizer, load_pretrained

MAX_TOKEN_CHARACTERS = 50


class TextTower(SiglipTextModel):
    """The text half of a SigLIP checkpoint, which loads without reporting the image half as unexpected."""

    _keys_to_ignore_on_load_unexpected = (r"^vision_model\.", r"^logit_")


class SentenceEncoder:
    """The text tower and tokenizer of a model's vision backbone. On a CPU the weights stay mapped from disk."""

    def __init__(self, config: VideoCaptioningConfig, device: torch.device, **hub_options: Any) -> None:
        if config.vision_backbone is None:
            raise ValueError("This model names no vision_backbone, so it has no text tower.")
        folder = fetch_with_tokenizer(config.vision_backbone, config.vision_revision, **hub_options)
        self.tower = load_pretrained(TextTower, folder).to(device)
        # Given no config, this would load the whole SigLIP's, which warns about token ids that are never used.
        self.tokenizer = AutoTokenizer.from_pretrained(folder, config=self.tower.config)

    def check_length(self, sentence: str) -> None:
        """Refuse a sentence whose end the tower would not read."""
        limit = self.tower.config.max_position_embeddings
        text = as_siglip_reads(sentence[: limit * MAX_TOKEN_CHARACTERS])
        if len(sentence) > limit * MAX_TOKEN_CHARACTERS or len(self.tokenizer(text, verbose=False).input_ids) > limit:
            raise ValueError(f"{sentence[:40]!r}... is longer than the {limit} tokens that the text encoder reads.")

    @torch.no_grad()
    def __call__(self, sentences: Sequence[str]) -> Tensor:
        """An embedding of each sentence, (sentences, size), neither centred nor normalised."""
        # SigLIP pools the last position, so it needs the full padding that it was trained with.
        length = self.tower.config.max_position_embeddings
        texts = [as_siglip_reads(sentence) for sentence in sentences]
        tokens = self.tokenizer(texts, padding="max_length", max_length=length, truncation=True)
        return self.tower(torch.tensor(tokens.input_ids, device=self.tower.device)).pooler_output


def as_siglip_reads(sentence: str) -> str:
    return " ".join(sentence.lower().split())
