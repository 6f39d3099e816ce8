"""Large frozen models that read sampled captions in training."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import AutoModelForCausalLM

from ..model.backbones import fetch_backbone, load_pretrained
from ..model.features import center, pad_frames
from ..model.text_tower import SentenceEncoder
from ..modeling_video_captioning import VideoCaptioningModel
from ..processing_video_captioning import VideoCaptioningProcessor
from ..text.sentences import as_sentence
from .auxiliary import for_inference

CAPTIONS_AT_ONCE = 256  # for the language model, whose logits take 4 MB for each


class FitReader:
    """The encoder's own text tower, of which the checker is a small student."""

    def __init__(self, model: VideoCaptioningModel, device: torch.device) -> None:
        self.encoder, self.text_mean = SentenceEncoder(model.config, device), model.text_mean.to(device)

    def __call__(self, captions: Sequence[str], videos: Tensor) -> Tensor:
        """The cosine of each caption to its row of the centred, pooled `videos`."""
        for_inference(self.encoder.tower)
        return (center(self.encoder(captions), self.text_mean) * videos).sum(dim=-1)


class FluencyReader:
    """A language model that shares the decoder's tokens."""

    def __init__(self, name: str, processor: VideoCaptioningProcessor, device: torch.device) -> None:
        self.model = load_pretrained(AutoModelForCausalLM, fetch_backbone(name, None)).to(device)
        self.tokenizer = processor.tokenizer

    @torch.no_grad()
    def __call__(self, captions: Sequence[str]) -> Tensor:
        """The mean log probability of each caption's tokens, read as a sentence."""
        sentences, model = list(map(as_sentence, captions)), for_inference(self.model)
        token_ids = self.tokenizer(sentences, add_special_tokens=False, split_special_tokens=True).input_ids
        padded = pad_frames([torch.tensor([model.config.bos_token_id, *row]) for row in token_ids])
        ids, present = (values.to(model.device) for values in padded)
        losses = [
            cross_entropy(
                model(part, use_cache=False).logits[:, :-1].flatten(0, 1), part[:, 1:].flatten(), reduction="none"
            )
            for part in ids.split(CAPTIONS_AT_ONCE)
        ]
        counted = present[:, 1:]
        return -(torch.cat(losses).view_as(counted) * counted).sum(dim=1) / counted.sum(dim=1).clamp(min=1)
