"""Drawing training examples from a mixture of sources."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch.utils.data import Dataset

from ..features import center
from ..modeling_video_captioning import VideoCaptioningModel
from ..tokens import PLAIN_STYLE
from .cache import FeatureCache
from .judge import CaptionJudge
from .recipe import Sampling, Stage
from .sources import Group
from .styles import style_pools

STYLE_WEIGHTS = {"detailed": 0.45, "concise": 0.33, PLAIN_STYLE: 0.22}
SENTENCES_PER_STAND_IN = 8
MAX_STAND_IN_FRAMES = 6
FRAME_DROP_RATE = 0.15


@dataclass(frozen=True)
class Example:
    """One video with the captions to learn from it."""

    frame_embeds: Tensor
    region_embeds: Tensor | None
    targets: Sequence[tuple[str, str]]  # (style, caption)
    references: Sequence[str]  # every caption of the video


@dataclass(frozen=True)
class Corpus:
    """A source once read."""

    groups: Sequence[Group]
    style: str
    judge: CaptionJudge


class CenteredFeatures:
    """The cache's embeddings as the model takes them."""

    def __init__(self, cache: FeatureCache, model: VideoCaptioningModel) -> None:
        self.cache = cache
        self.image_mean, self.text_mean = model.image_mean.cpu(), model.text_mean.cpu()

    def video(self, key: bytes) -> tuple[Tensor, Tensor | None]:
        embeds = {name: center(torch.tensor(array), self.image_mean) for name, array in self.cache[key].items()}
        return embeds["frames"], embeds.get("regions")

    def stand_in(self, keys: Sequence[bytes]) -> Tensor:
        """One frame made of sentences."""
        sentences = torch.tensor(np.concatenate([self.cache[key]["frames"] for key in keys]))
        return normalize(center(sentences, self.text_mean).sum(dim=0, keepdim=True), dim=-1)


class Mixture(Dataset):
    """Example `index` depends on the seed and the index alone, so a resumed run sees what it would have seen."""

    def __init__(
        self, corpora: Mapping[str, Corpus], features: CenteredFeatures, stage: Stage, seed: int, length: int
    ) -> None:
        shares = stage.shares or {name: len(corpus.groups) for name, corpus in corpora.items()}
        self.corpora = [corpora[name] for name in shares]
        self.probabilities = np.array(list(shares.values())) / sum(shares.values())
        self.features, self.seed = features, seed
        self.sampling: Sampling = stage.sampling
        self.needs_targets = stage.objective.uses_decoder
        self.length = length

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Example:
        rng = np.random.default_rng([self.seed, index])
        corpus = self.corpora[rng.choice(len(self.corpora), p=self.probabilities)]
        group = corpus.groups[int(rng.integers(len(corpus.groups)))]
        chosen = self._choose_targets(corpus, group, rng) if self.needs_targets else []
        if rng.random() < self.sampling.empty_video_rate:
            frames, regions = torch.zeros(1, len(self.features.image_mean)), None
        elif group.video_key:
            frames, regions = self._video(group.video_key, rng)
        else:
            frames, regions = self._stand_in(group, {position for _, position in chosen}, rng), None
        targets = [(style, group.captions[position]) for style, position in chosen]
        return Example(frames, regions, targets, group.captions)

    def _choose_targets(self, corpus: Corpus, group: Group, rng: np.random.Generator) -> list[tuple[str, int]]:
        pools = style_pools(group.captions, corpus.judge, corpus.style)
        pairs = [(style, position) for style, pool in pools.items() for position in pool]
        weights = np.array([STYLE_WEIGHTS[style] / len(pools[style]) for style, _ in pairs])
        count = min(self.sampling.captions_per_video, len({position for _, position in pairs}))
        return [pairs[pick] for pick in rng.choice(len(pairs), count, replace=False, p=weights / weights.sum())]

    def _video(self, key: bytes, rng: np.random.Generator) -> tuple[Tensor, Tensor | None]:
        frames, regions = self.features.video(key)
        kept = torch.from_numpy(rng.random(len(frames)) >= FRAME_DROP_RATE)
        kept[rng.integers(len(frames))] = True
        return _noisy(frames[kept], self.sampling.video_noise, rng), None if regions is None else regions[kept]

    def _stand_in(self, group: Group, targets: set[int], rng: np.random.Generator) -> Tensor:
        """Frames from the video's other captions, so that the target's own wording cannot be copied."""
        others = [key for position, key in enumerate(group.sentence_keys) if position not in targets]
        keys = others or group.sentence_keys
        picked = [keys[pick] for pick in rng.permutation(len(keys))[:SENTENCES_PER_STAND_IN]]
        frame = _noisy(self.features.stand_in(picked), self.sampling.text_noise, rng)
        return _noisy(frame.expand(int(rng.integers(MAX_STAND_IN_FRAMES)) + 1, -1), self.sampling.video_noise, rng)


def _noisy(embeds: Tensor, length: float, rng: np.random.Generator) -> Tensor:
    noise = torch.from_numpy(rng.standard_normal(embeds.shape, dtype=np.float32))
    return normalize(embeds + noise * length / math.sqrt(embeds.shape[-1]), dim=-1)


def validation_examples(groups: Sequence[Group], features: CenteredFeatures) -> list[Example]:
    """Each video once, without noise, with its first caption as the target."""
    examples = []
    for group in groups:
        if group.video_key is None:
            raise ValueError("The validation source needs videos, images or embeddings, not text alone.")
        examples.append(Example(*features.video(group.video_key), [("detailed", group.captions[0])], group.captions))
    return examples
