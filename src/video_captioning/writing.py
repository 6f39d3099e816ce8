"""From fused videos to captions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .alternatives import choose_different, search_options
from .modeling_video_captioning import VideoCaptioningModel, VideoFeatures
from .processing_video_captioning import VideoCaptioningProcessor
from .tokens import DEFAULT_STYLE


@dataclass(frozen=True)
class Caption:
    text: str
    score: float  # the model's confidence, from 0 to 1


@torch.no_grad()
def write_captions(
    model: VideoCaptioningModel,
    processor: VideoCaptioningProcessor,
    video: VideoFeatures,
    style: str = DEFAULT_STYLE,
    speech: Sequence[str] | None = None,
    triplets: Sequence[Sequence[str]] | None = None,
    **options: Any,
) -> list[list[Caption]]:
    """For each video, its `num_return_sequences` captions, best first.

    Args:
        speech: What is said in each video, or "".
        triplets: For each video, the subject, verb and object to write about.
        options: Options of `generate`.
    """
    options, wanted = search_options(options, model.generation_config)
    if "stop_strings" in options:
        options["tokenizer"] = processor.tokenizer
    prompts = processor.prompts([style] * len(video.prefix)).to(model.device)
    sequences = model.generate(**prompts, video_features=video, **options)
    shape = (len(video.prefix), -1)
    scores = model.confidence(sequences, video).view(shape).tolist()
    results = []
    for candidates, confidences in zip(sequences.unflatten(0, shape), scores, strict=True):
        texts = processor.decode_captions(candidates)
        results.append([Caption(texts[index], confidences[index]) for index in choose_different(texts, wanted)])
    return results
