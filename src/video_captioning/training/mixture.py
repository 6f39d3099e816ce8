"""Drawing training examples from a mixture of sources."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from ..events.sequence import EVENTS_PER_WINDOW
from ..tokens import PLAIN_STYLE, STYLES
from .event_sequences import TimelineSampler, join_clips
from .examples import CenteredFeatures, EventSequence, Example, Target, noisy
from .groups import Group
from .judge import CaptionJudge
from .recipe import Sampling, Stage
from .stand_ins import FittedStandIns

STYLE_WEIGHTS = {"detailed": 0.45, "concise": 0.33, PLAIN_STYLE: 0.22}
SENTENCES_PER_STAND_IN = 8
MAX_STAND_IN_FRAMES = 6
FRAME_DROP_RATE = 0.15
MAX_JOINED_CLIPS = EVENTS_PER_WINDOW + 2
MAX_UNRELATED_CUES = 3
MIN_CAPTIONS_TO_RANK = 4
# A detailed caption must be among this share by consensus, which rules out the long but eccentric ones.
RELIABLE_SHARE = 0.65


@dataclass(frozen=True)
class Corpus:
    """A source once read."""

    groups: Sequence[Group]
    style: str
    judge: CaptionJudge
    _pools: dict[tuple[int, float], dict[str, list[int]]] = field(default_factory=dict, repr=False)

    def pools(self, index: int, share: float) -> dict[str, list[int]]:
        """A group's `style_pools`, which cost more than all the rest of drawing an example."""
        if (index, share) not in self._pools:
            self._pools[index, share] = style_pools(self.groups[index].captions, self.judge, self.style, share)
        return self._pools[index, share]


class Mixture(Dataset):
    """Example `index` depends on the seed and the index alone, so a resumed run sees what it would have seen."""

    def __init__(
        self,
        corpora: Mapping[str, Corpus],
        features: CenteredFeatures,
        stage: Stage,
        seed: int,
        length: int,
        stand_ins: FittedStandIns | None = None,
    ) -> None:
        shares = stage.shares or {name: len(corpus.groups) for name, corpus in corpora.items()}
        shares = {name: share for name, share in shares.items() if share}
        self.corpora = [corpora[name] for name in shares]
        self.probabilities = np.array(list(shares.values())) / sum(shares.values())
        self.features, self.seed, self.length, self.stand_ins = features, seed, length, stand_ins
        self.sampling: Sampling = stage.sampling
        self.needs_targets = stage.objective.uses_decoder
        timelines = [group.timeline for corpus in self.corpora for group in corpus.groups if group.timeline]
        self.talk = [cue.text for timeline in timelines for cue in timeline.speech]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Example | EventSequence:
        corpus, number, rng = self.draw_group(index)
        if (group := corpus.groups[number]).timeline:
            return TimelineSampler(group, corpus.style, self.features, self.sampling, rng).draw()
        if self.sampling.joined_rate and rng.random() < self.sampling.joined_rate:
            picks = rng.permutation(len(corpus.groups))[: rng.integers(MAX_JOINED_CLIPS) + 1]
            return join_clips([self._clip(corpus, int(pick), 1, rng) for pick in picks], rng)
        example = self._clip(corpus, number, self.sampling.captions_per_video, rng)
        if rng.random() < self.sampling.empty_video_rate:
            return replace(example, frame_embeds=self.features.empty(), region_embeds=None)
        return example

    def draw_group(self, index: int) -> tuple[Corpus, int, np.random.Generator]:
        """The corpus and the number of the group for an example, and the generator for its other choices."""
        rng = np.random.default_rng([self.seed, index])
        corpus = self.corpora[rng.choice(len(self.corpora), p=self.probabilities)]
        return corpus, int(rng.integers(len(corpus.groups))), rng

    def skills(self) -> set[str]:
        """What the decoder learns from these examples, beside captioning."""
        groups, sampling = [group for corpus in self.corpora for group in corpus.groups], self.sampling
        timelines = [group.timeline for group in groups if group.timeline and group.timeline.events]
        taught = {
            "events": sampling.joined_rate or (sampling.sequence_rate and timelines),
            "speech": sampling.speech_rate or self.talk,
            "triplets": sampling.triplet_rate and any(group.triplets for group in groups),
        }
        return {skill for skill, is_taught in taught.items() if is_taught and self.needs_targets}

    def _clip(self, corpus: Corpus, number: int, count: int, rng: np.random.Generator) -> Example:
        group = corpus.groups[number]
        chosen = self._choose_targets(corpus, number, count, rng) if self.needs_targets else []
        positions = {position for _, position in chosen}
        if group.video_key:
            frames, regions = self._video(group.video_key, rng)
        else:
            frames, regions = self._stand_in(group, positions, rng), None
        targets = [
            Target(style, group.captions[position], self._triplet(group, position, rng)) for style, position in chosen
        ]
        speaks = self.sampling.speech_rate and rng.random() < self.sampling.speech_rate
        example = Example(
            frames, regions, targets, group.captions, self._speech(group, positions, rng) if speaks else ""
        )
        is_reversible = len(frames) > 1 and group.video_key and self._opposite(group.captions[0]) != group.captions[0]
        return self._backwards(example) if is_reversible and rng.random() < 0.5 else example

    def _backwards(self, example: Example) -> Example:
        return replace(
            example,
            frame_embeds=example.frame_embeds.flip(0),
            region_embeds=None if example.region_embeds is None else example.region_embeds.flip(0),
            targets=[target._replace(text=self._opposite(target.text)) for target in example.targets],
            references=list(map(self._opposite, example.references)),
        )

    def _opposite(self, caption: str) -> str:
        """The caption of the same clip played backwards."""
        swaps = {one: other for pair in self.sampling.opposites for one, other in (pair, pair[::-1])}
        phrases = rf"\b(?:{'|'.join(map(re.escape, swaps))})\b"
        return re.sub(phrases, lambda phrase: swaps[phrase[0]], caption) if swaps else caption

    def _choose_targets(
        self, corpus: Corpus, number: int, count: int, rng: np.random.Generator
    ) -> list[tuple[str, int]]:
        pools = corpus.pools(number, self.sampling.chosen_share)
        pairs = [(style, position) for style, pool in pools.items() for position in pool]
        weights = np.array([STYLE_WEIGHTS[style] / len(pools[style]) for style, _ in pairs])
        count = min(count, len({position for _, position in pairs}))
        return [pairs[pick] for pick in rng.choice(len(pairs), count, replace=False, p=weights / weights.sum())]

    def _triplet(self, group: Group, position: int, rng: np.random.Generator) -> Sequence[str]:
        return group.triplets[position] if group.triplets and rng.random() < self.sampling.triplet_rate else ()

    def _speech(self, group: Group, targets: set[int], rng: np.random.Generator) -> str:
        """Real speech is about the picture only some of the time, and the model must learn to tell when."""
        others = [caption for position, caption in enumerate(group.captions) if position not in targets]
        said = [others[rng.integers(len(others))]] if others and rng.random() < 0.5 else []
        if self.talk:
            said += [
                self.talk[pick] for pick in rng.integers(len(self.talk), size=rng.integers(MAX_UNRELATED_CUES) + 1)
            ]
        return " ".join(said[pick] for pick in rng.permutation(len(said)))

    def _video(self, key: bytes, rng: np.random.Generator) -> tuple[Tensor, Tensor | None]:
        frames, regions = self.features.video(key)
        kept = torch.from_numpy(rng.random(len(frames)) >= FRAME_DROP_RATE)
        kept[rng.integers(len(frames))] = True
        return noisy(frames[kept], self.sampling.video_noise, rng), None if regions is None else regions[kept]

    def _stand_in(self, group: Group, targets: set[int], rng: np.random.Generator) -> Tensor:
        """Frames from the video's other captions, so that the target's own wording cannot be copied."""
        others = [key for position, key in enumerate(group.sentence_keys) if position not in targets]
        keys = others or group.sentence_keys
        picked = [keys[pick] for pick in rng.permutation(len(keys))[:SENTENCES_PER_STAND_IN].tolist()]
        sentence = self.features.stand_in(picked)
        frame = self.stand_ins(sentence, rng) if self.stand_ins else noisy(sentence, self.sampling.text_noise, rng)
        return noisy(frame.expand(int(rng.integers(MAX_STAND_IN_FRAMES)) + 1, -1), self.sampling.video_noise, rng)


def style_pools(
    captions: Sequence[str], judge: CaptionJudge, style: str = "auto", share: float = 0.35
) -> dict[str, list[int]]:
    """The indices of the captions that teach each style.

    `concise` learns from the captions most like the others, and `detailed` from those that say most that is true.
    The style "consensus" teaches `concise` alone.
    """
    everything = list(range(len(captions)))
    if style not in ("auto", "consensus"):
        return {style: everything}
    if len(captions) < MIN_CAPTIONS_TO_RANK:
        return dict.fromkeys(STYLES if style == "auto" else ["concise"], everything)
    consensus, count = judge.cider.consensus(captions), max(math.ceil(share * len(captions)), 2)
    by_consensus = sorted(everything, key=lambda index: -consensus[index])
    if style == "consensus":
        return {"concise": by_consensus[:count]}
    information = judge.information(captions, captions, own=True)
    reliable = by_consensus[: math.ceil(RELIABLE_SHARE * len(captions))]
    return {
        "detailed": sorted(reliable, key=lambda index: -information[index])[:count],
        "concise": by_consensus[:count],
        PLAIN_STYLE: everything,
    }
