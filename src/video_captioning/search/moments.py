"""Divides a video into the moments that search can find, and captions them."""

import math
from itertools import batched, pairwise

import numpy as np
import torch

from ..backends.fusion import FRAMES_PER_EVENT
from ..events.merging import group_spans
from ..events.narration import BATCH_EVENTS
from ..events.proposals import propose_spans
from ..events.scanning import Scan, scan
from ..generation.policy import DecodingPolicy
from ..generation.writing import CaptionWriter
from ..modeling_video_captioning import VideoCaptioningModel
from ..processing_video_captioning import VideoCaptioningProcessor
from ..reader import OpenedVideo
from ..text.cues import Cue, Span
from .store import Moments
from .vectors import moment_vectors

# Encoding is most of what an index costs.
SECONDS_PER_FRAME, MIN_FRAMES = 3, 2
# The mean of a longer stretch no longer shows what passes by in it.
MAX_MOMENT_SECONDS = 30


def skim(model: VideoCaptioningModel, processor: VideoCaptioningProcessor, video: OpenedVideo) -> Scan:
    """A scan that encodes only as many frames as an index needs."""
    return scan(model, processor, video, max_frames=max(math.ceil(video.duration / SECONDS_PER_FRAME), MIN_FRAMES))


def moment_spans(scanned: Scan) -> list[Span]:
    """The video's events. A long one is divided, but never into parts that the same frames stand for."""
    proposed, spans = propose_spans(scanned), list[Span]()
    changes = scanned.edges[1 + np.flatnonzero(np.diff(scanned.rows))]
    for group in group_spans(scanned, proposed):
        start, end = proposed[group[0]][0], proposed[group[-1]][1]
        inside = changes[(start < changes) & (changes < end)]
        even = np.linspace(start, end, math.ceil((end - start) / MAX_MOMENT_SECONDS) + 1)[1:-1]
        cuts = {float(inside[np.abs(inside - time).argmin()]) for time in even if len(inside)}
        spans += pairwise([start, *sorted(cuts), end])
    return spans


@torch.no_grad()
def find_moments(model: VideoCaptioningModel, processor: VideoCaptioningProcessor, video: OpenedVideo) -> Moments:
    """A video's moments, with their vectors and the captions that the pipeline would give them by default."""
    writer, policy = CaptionWriter(model, processor), DecodingPolicy.resolve(model)
    scanned = skim(model, processor, video)
    spans, cues = moment_spans(scanned), []
    for batch in batched(spans, BATCH_EVENTS, strict=False):
        videos = [scanned.span(*span, FRAMES_PER_EVENT).encoded for span in batch]
        for (start, end), (caption, *_) in zip(batch, writer.write(videos, policy), strict=True):
            cues.append(Cue(round(start, 3), round(end, 3), caption.text))
    return Moments(cues, moment_vectors(model.tagger, scanned, spans))
