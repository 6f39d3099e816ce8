"""Examples with several events: clips joined end to end, and windows of a timeline."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..events.sequence import EVENTS_PER_WINDOW, WINDOW_FRAMES
from ..text.cues import spoken_between
from ..tokens import STYLES
from .examples import CenteredFeatures, EventSequence, Example, Target, noisy
from .groups import Group
from .recipe import Sampling

CLIP_FRAMES = (3, 24)
CROSS_FADE_RATE = 0.3
MAX_JITTER = 0.55  # between frames of one shot that are a second apart
MAX_SCENE_WEIGHT = 1.5
FRAMES_PER_EVENT = 4
SPEECH_DROP_RATE = 0.15
MAX_TRANSCRIPT_WORDS = 40


def join_clips(clips: Sequence[Example], rng: np.random.Generator) -> EventSequence:
    """Hold each clip's stills for uneven times, as shots, and join the clips by cuts or cross-fades."""
    parts = []
    for clip in clips:
        length = round(math.exp(rng.uniform(*np.log(CLIP_FRAMES))))
        shots = np.sort(rng.integers(len(clip.frame_embeds), size=length))
        parts.append(noisy(clip.frame_embeds[shots.tolist()], rng.uniform(0, MAX_JITTER), rng))
    for before, after in pairwise(parts):
        if rng.random() < CROSS_FADE_RATE:
            after[0] = normalize(after[0].lerp(before[-1], rng.uniform(0.2, 0.5)), dim=0)
    edges = [edge for edge in np.cumsum([0, *map(len, parts)]).tolist() if edge <= WINDOW_FRAMES]
    spans = list(pairwise(edges))
    return EventSequence(torch.cat(parts)[: edges[-1]], spans, clips[: min(len(spans), EVENTS_PER_WINDOW)])


class TimelineSampler:
    """Draws one example from a timeline: a window as a sequence, or a single event."""

    def __init__(
        self, group: Group, style: str, features: CenteredFeatures, sampling: Sampling, rng: np.random.Generator
    ) -> None:
        assert group.timeline is not None
        self.group, self.timeline, self.sampling, self.rng = group, group.timeline, sampling, rng
        self.cues = self.timeline.events or self.timeline.speech
        style = "concise" if style == "consensus" else style
        self.style = STYLES[rng.integers(len(STYLES))] if style == "auto" else style
        self.speech = self.timeline.speech if self.timeline.events and rng.random() >= SPEECH_DROP_RATE else []
        self.regions: Tensor | None = None
        if group.video_key:
            self.frames, self.regions = features.video(group.video_key)
        else:
            self.frames = features.empty(min(math.ceil(self.timeline.duration), WINDOW_FRAMES))
        if group.sentence_keys:
            self.frames = self._stand_ins(features)

    def draw(self) -> Example | EventSequence:
        position = int(self.rng.integers(len(self.cues)))
        if self.rng.random() < self.sampling.sequence_rate:
            return self._window(position if self.rng.random() < 0.5 else 0)
        event = self._event(position)
        if self.timeline.events:
            return event
        seed = int(self.rng.integers(2**31))
        return replace(event, targets=[Target("denoise", event.targets[0].text, seed=seed)])

    def _window(self, position: int) -> EventSequence:
        """From the cue at `position` on. Where two cues overlap, the later one takes over."""
        spans = [self._span(index) for index in range(position, len(self.cues))]
        first = spans[0][0] if position else max(spans[0][0] - WINDOW_FRAMES // 2, 0)
        last = min(first + WINDOW_FRAMES, len(self.frames))
        next_starts = [*(start for start, _ in spans[1:]), last]
        kept = {
            position + index: (start - first, min(end, following, last) - first)
            for index, ((start, end), following) in enumerate(zip(spans, next_starts, strict=True))
            if start < min(following, last)
        }
        events = [self._event(index) for index in list(kept)[:EVENTS_PER_WINDOW]]
        return EventSequence(self.frames[first:last], list(kept.values()), events)

    def _span(self, position: int) -> tuple[int, int]:
        cue, count = self.cues[position], len(self.frames)
        start = min(round(cue.start / self.timeline.duration * count), count - 1)
        return start, min(max(round(cue.end / self.timeline.duration * count), start + 1), count)

    def _event(self, position: int) -> Example:
        cue, text, (start, end) = self.cues[position], self.group.captions[position], self._span(position)
        middles = start + (np.arange(FRAMES_PER_EVENT) + 0.5) * (end - start) // FRAMES_PER_EVENT
        rows = np.unique(middles).astype(int).tolist()
        frames = (
            noisy(self.frames[rows], self.sampling.video_noise, self.rng) if self.frames.any() else self.frames[:1]
        )
        if self.timeline.events:
            target = Target(self.style, text)
        else:
            target = Target("transcript", " ".join(text.split()[:MAX_TRANSCRIPT_WORDS]))
        regions = None if self.regions is None else self.regions[rows]
        return Example(frames, regions, [target], [text], spoken_between(self.speech, cue.start, cue.end))

    def _stand_ins(self, features: CenteredFeatures) -> Tensor:
        """Each event's sentence over a scene that they all share, as when the action changes within one shot."""
        keys, noise = self.group.sentence_keys, self.sampling.text_noise
        scene = noisy(features.stand_in(keys), noise, self.rng)
        frames = noisy(scene, noise, self.rng).repeat(len(self.frames), 1)
        for position, key in enumerate(keys):
            frames[slice(*self._span(position))] = noisy(features.stand_in([key]), noise, self.rng)
        frames = normalize(frames + self.rng.uniform(0, MAX_SCENE_WEIGHT) * scene, dim=-1)
        return noisy(frames, self.rng.uniform(0.1, MAX_JITTER), self.rng)
