"""Training examples, and the cached features that they are made from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..model.features import center
from ..modeling_video_captioning import VideoCaptioningModel
from .cache import FeatureCache
from .groups import Group


class Target(NamedTuple):
    """Something to write about a video."""

    style: str  # or a pretraining task: "transcript" or "denoise"
    text: str
    triplet: Sequence[str] = ()
    seed: int = 0  # chooses the spans to mask for "denoise"


@dataclass(frozen=True)
class Example:
    """One video with the captions to learn from it."""

    frame_embeds: Tensor
    region_embeds: Tensor | None
    targets: Sequence[Target]
    references: Sequence[str]  # every caption of the video
    speech: str = ""


@dataclass(frozen=True)
class EventSequence:
    """A window of a long video, to be written as one sequence of events."""

    frame_embeds: Tensor  # on a regular grid
    spans: Sequence[tuple[int, int]]  # of frames, in order and without overlap
    events: Sequence[Example]  # for the first few spans, each with one target


class CenteredFeatures:
    """The cache's embeddings as the model takes them."""

    def __init__(self, cache: FeatureCache, model: VideoCaptioningModel) -> None:
        self.cache = cache
        self.image_mean, self.text_mean = model.image_mean.cpu(), model.text_mean.cpu()

    def video(self, key: bytes) -> tuple[Tensor, Tensor | None]:
        """A video's frames, and their regions if the cache has them."""
        embeds = {name: center(torch.tensor(array), self.image_mean) for name, array in self.cache[key].items()}
        return embeds["frames"], embeds.get("regions")

    def pooled(self, key: bytes) -> Tensor:
        """One unit vector for a video."""
        return normalize(center(torch.tensor(self.cache[key]["frames"]), self.image_mean).mean(dim=0), dim=0)

    def stand_in(self, keys: Sequence[bytes]) -> Tensor:
        """One frame made of sentences."""
        sentences = torch.tensor(np.concatenate([self.cache[key]["frames"] for key in keys]))
        return normalize(center(sentences, self.text_mean).sum(dim=0, keepdim=True), dim=-1)

    def empty(self, num_frames: int = 1) -> Tensor:
        return torch.zeros(num_frames, len(self.image_mean))


def noisy(embeds: Tensor, length: float, rng: np.random.Generator) -> Tensor:
    """Unit vectors, moved by noise of the given length."""
    noise = torch.from_numpy(rng.standard_normal(embeds.shape, dtype=np.float32))
    return normalize(embeds + noise * length / math.sqrt(embeds.shape[-1]), dim=-1)


def validation_examples(groups: Sequence[Group], features: CenteredFeatures) -> list[Example]:
    """Each video once, without noise, with its first caption as the target."""
    examples = []
    for group in groups:
        if group.video_key is None or group.timeline:
            raise ValueError("The validation source needs clips, images or embeddings, not text or timelines.")
        targets = [Target("detailed", group.captions[0])]
        examples.append(Example(*features.video(group.video_key), targets, group.captions))
    return examples
